"""A training's files: one checkpoint to resume from, and snapshots of the best weights for averaging."""

import json
from pathlib import Path

import torch
from msgspec import Struct, field
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from longtail.errors import InputError
from longtail.storage.atomic import write_bytes_atomically
from longtail.storage.directories import SCRATCH_DIRECTORY
from longtail.storage.manifests import FORMAT_VERSION
from longtail.storage.schema import from_dict, to_dict

CHECKPOINT_FILE = "checkpoint.safetensors"


class TrainState(Struct):
    """The position and counters of a training. Data order and random draws are functions of `step`."""

    step: int = field(name="step", default=0)
    token_count: int = field(name="tokens", default=0)  # target tokens, including EOS
    skipped_steps: int = field(name="skipped", default=0)  # steps whose gradients were not finite
    # Occurrences of pairs that the family cannot represent.
    skipped_pairs: int = field(name="skipped_pairs", default=0)
    consecutive_empty_steps: int = field(name="useless_in_a_row", default=0)  # steps with only such pairs
    consecutive_skipped_steps: int = field(name="skipped_in_a_row", default=0)
    training_seconds: float = field(name="training_seconds", default=0.0)
    validation_seconds: float = field(name="validation_seconds", default=0.0)
    curve_bytes: int = field(name="curve_bytes", default=0)
    # The step at which raw pretraining reached its BLEU.
    early_stop_step: int | None = field(name="stopped_early", default=None)
    validations: list[tuple[int, float]] = field(name="validations", default_factory=list)  # (step, BLEU)

    @property
    def tokens_per_second(self) -> int:
        return round(self.token_count / self.training_seconds)

    def get_best_validations(self, start: int, end: int, count: int) -> list[tuple[int, float]]:
        """Return the `count` best (step, BLEU) after step `start` and up to `end`. A later step wins a tie."""
        validations = [(step, bleu) for step, bleu in self.validations if start < step <= end]
        return sorted(validations, key=lambda validation: validation[::-1], reverse=True)[:count]


def save_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    """Write `tensors` and `metadata` atomically to the safetensors file `path`."""
    write_bytes_atomically(path, save(tensors, metadata))


def get_checkpoint_path(output_directory: Path) -> Path:
    """Return the checkpoint path of the unfinished training in `output_directory`."""
    return output_directory / SCRATCH_DIRECTORY / CHECKPOINT_FILE


def save_checkpoint(path: Path, tensors: dict[str, Tensor], state: TrainState) -> None:
    """Write the weights and moments in `tensors`, and `state`, atomically to `path`."""
    save_tensors(path, tensors, {"format": str(FORMAT_VERSION), "record": json.dumps(to_dict(state))})


def load_checkpoint(path: Path) -> tuple[dict[str, Tensor], TrainState]:
    """Return the tensors and the state of the checkpoint at `path`."""
    tensors = load_tensors(path)
    with safe_open(path, "pt") as file:
        return tensors, from_dict(TrainState, json.loads(file.metadata()["record"]))


def load_tensors(path: Path) -> dict[str, Tensor]:
    """Return the tensors in the safetensors file `path`. Raises InputError if it is missing or corrupt."""
    try:
        return load_file(path)
    except (SafetensorError, FileNotFoundError) as error:
        raise InputError(f"{path} is damaged or missing; remove its model directory to retrain the model") from error


def get_snapshot_path(output_directory: Path, step: int) -> Path:
    """Return the path of the weights that were saved for averaging at `step`."""
    return output_directory / SCRATCH_DIRECTORY / f"step-{step}.safetensors"


def prune_snapshots(output_directory: Path, steps: list[int]) -> None:
    """Delete the snapshots in `output_directory`, except those of `steps`."""
    kept_paths = {get_snapshot_path(output_directory, step) for step in steps}
    for path in set(output_directory.glob(f"{SCRATCH_DIRECTORY}/step-*.safetensors")) - kept_paths:
        path.unlink()


def average_snapshots(output_directory: Path, steps: list[int]) -> dict[str, Tensor]:
    """Return the element-wise mean of the snapshots of `steps`."""
    total: dict[str, Tensor] = {}
    for step in sorted(steps):
        for name, tensor in load_tensors(get_snapshot_path(output_directory, step)).items():
            total[name] = total.get(name, torch.zeros(())) + tensor
    return {name: tensor / len(steps) for name, tensor in total.items()}
