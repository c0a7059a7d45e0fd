"""Training hyperparameters, the learning-rate schedule, and the description of a training job."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, field

from longtail.errors import require, require_known, require_range
from longtail.models.presets import TransformerConfig
from longtail.storage.schema import to_dict
from longtail.training.recipes import Stage

OPTIMIZERS, SCHEDULES = ("muon", "adam"), ("linear", "cosine", "staged-cosine")
MIN_LEARNING_RATE = 1e-7
EARLY_STOP_BLEU_RATIO = 0.9
PRIORS = ("wad", "sdd", "both")
SUMMARY_FILE = "training.json"


class TrainingSettings(Struct, frozen=True):
    """The `[training]` table of a config file. docs/reference.md describes each key."""

    optimizer: str = field(name="optimizer", default="muon")
    schedule: str = field(name="schedule", default="linear")
    learning_rate: float = field(name="learning_rate", default=7e-3)
    warmup: float = field(name="warmup", default=0.06)  # fraction of the steps
    weight_decay: float = field(name="weight_decay", default=0.1)
    clip_norm: float = field(name="clip_norm", default=1.0)
    dropout: float = field(name="dropout", default=0.1)
    label_smoothing: float = field(name="label_smoothing", default=0.1)
    softmax_share: float = field(name="softmax_share", default=0.125)  # `LossConfig.softmax_ratio`
    batch_tokens: int = field(name="batch_tokens", default=2048)  # on either side of a micro-batch, with padding
    accumulate: int = field(name="accumulate", default=1)  # micro-batches in a step
    # Lengths are rounded up to a multiple of this, so that a GPU sees few shapes.
    pad_to: int = field(name="pad_to", default=1)
    validate_every: int = field(name="validate_every", default=1000)
    validation_sentences: int = field(name="validation_sentences", default=1000)
    average: int = field(name="average", default=5)  # best checkpoints of the last stage
    # The average is rejected if it is this much BLEU below the best checkpoint, as it can be while BLEU rises steeply.
    average_tolerance: float = field(name="average_tolerance", default=0.5)
    own_roll_in: bool = field(name="own_roll_in", default=True)  # `LossConfig.use_model_roll_in`

    def __post_init__(self) -> None:
        require_known("optimizer", self.optimizer, OPTIMIZERS)
        require_known("schedule", self.schedule, SCHEDULES)
        values = to_dict(self)
        for name in ("accumulate", "validate_every", "validation_sentences", "average", "learning_rate", "clip_norm"):
            require(0 < values[name] < math.inf, f"{name} must be above 0, not {values[name]}")
        for name in ("warmup", "weight_decay", "dropout", "label_smoothing"):
            require(0 <= values[name] < 1, f"{name} must be at least 0 and below 1, not {values[name]}")
        require(0 < self.softmax_share <= 1, f"softmax_share must be above 0 and at most 1, not {self.softmax_share}")
        require(self.batch_tokens >= 16, f"batch_tokens must be at least 16, not {self.batch_tokens}")
        require_range("pad_to", self.pad_to, 1, 16)
        require_range("average_tolerance", self.average_tolerance, 0, 100)

    def get_learning_rate(self, step: int, steps: int, stage_end: int) -> float:
        """Return the learning rate for the 0-based `step` of `steps`: a linear warm-up, then the `schedule`'s decay.

        The decay ends at `steps` or, for "staged-cosine" (as in the LFR authors' scripts), at the current `stage_end`.
        """
        warmup = round(self.warmup * steps)
        end = stage_end if self.schedule == "staged-cosine" else steps
        if step < warmup:
            factor = step / warmup
        else:
            progress = (step - warmup) / (end - warmup)
            factor = 1 - progress if self.schedule == "linear" else (1 + math.cos(math.pi * progress)) / 2
        return MIN_LEARNING_RATE + (self.learning_rate - MIN_LEARNING_RATE) * factor


def get_prior_weight(step: int, steps: int) -> float:
    """Return the prior's weight at `step`, which decays from 1 to 0 at half of `steps` (Ding et al. 2021)."""
    return max(0.0, math.log(steps / (2 * (step + 1))) / math.log(steps / 2)) if steps > 2 else 0.0


# The defaults under `optimizer = "adam"`: the LFR paper's settings (Ding et al. 2021), with 10K of 70K warm-up steps.
ADAM_DEFAULTS: dict[str, Any] = {
    "schedule": "cosine",
    "learning_rate": 1e-3,
    "warmup": 1 / 7,
    "weight_decay": 0.01,
    "clip_norm": 0.1,
}
PAPER_DEFAULTS = {"optimizer": "adam", "softmax_share": 1.0, "average_tolerance": 100.0, "own_roll_in": False}


class TrainingJob(Struct, frozen=True):
    """Everything that determines a model's weights, except the content of its data and its initial weights."""

    family: str = field(name="family")
    shape: TransformerConfig = field(name="shape")
    settings: TrainingSettings = field(name="settings")
    stages: list[Stage] = field(name="stages")
    seed: int = field(name="seed")
    # The options to store with the model; otherwise validation chooses them.
    decoding: dict[str, Any] | None = field(name="decoding", default=None)
    # Raw pretraining stops at `EARLY_STOP_BLEU_RATIO` times this.
    reference_bleu: float | None = field(name="reference_bleu", default=None)
    prior: str | None = field(name="prior", default=None)  # one of `PRIORS`
    hints: bool | None = field(name="hints", default=None)  # whether the training sources contain hints

    @property
    def steps(self) -> int:
        return self.stages[-1].end


@dataclass(frozen=True)
class WeightInit:
    """The source of a model's initial weights."""

    directory: Path
    # resume: continue a pretraining checkpoint, with its moments and schedule.
    # warm_start: copy those weights of a finished model that this one also has.
    # fine_tune: as warm_start, and also keep the model's text profile and fitted hyperparameters.
    mode: Literal["resume", "warm_start", "fine_tune"]
