"""A model's learning curve, downsampled for a report."""

import json
import math
from pathlib import Path

from longtail.storage.paths import wrap_read_errors

CURVES_FILE = "curves.jsonl"
MAX_LOSS_POINTS = 60


def read_curve(model_directory: Path) -> dict[str, list[float]]:
    """Return the steps and values of the training loss and the validation BLEU logged in `model_directory`."""
    with wrap_read_errors(model_directory / CURVES_FILE):
        points = [json.loads(line) for line in (model_directory / CURVES_FILE).read_bytes().splitlines()]
    stride = math.ceil(len(points) / MAX_LOSS_POINTS)
    losses = [point for point in points if point["loss"] is not None][::stride]
    validations = [point for point in points if "valid_bleu" in point]
    return {
        "steps": [point["step"] for point in losses],
        "loss": [point["loss"] for point in losses],
        "valid_steps": [point["step"] for point in validations],
        "valid_bleu": [round(point["valid_bleu"], 2) for point in validations],
    }
