"""Every default that follows from the corpus and the hardware. None depends on a clock, so a plan is reproducible."""

import math
from dataclasses import dataclass
from typing import Any

from longtail.models.presets import TransformerConfig
from longtail.settings import select_settings
from longtail.storage.schema import from_dict
from longtail.training.settings import ADAM_DEFAULTS, PAPER_DEFAULTS, TrainingSettings

WARM_START_TOKEN_RATIO = 0.6  # of the teacher's training tokens, for a student that starts from its weights
REVERSE_TEACHER_STEP_RATIO = 2 / 3  # of the forward teacher's steps
MIN_STEPS, MAX_EPOCHS = 200, 60
VALIDATION_TIME_RATIO, MAX_VALIDATIONS = 0.07, 20
_NON_PADDING_RATIO = 0.93  # of a batch's tokens


@dataclass(frozen=True)
class Workload:
    """The statistics of the corpus and of the device from which the defaults follow."""

    pair_count: int
    token_count: int  # target tokens in the training corpus, with EOS
    valid_pair_count: int
    is_gpu: bool
    relative_speed: float  # see `estimate_relative_speed`


def estimate_relative_speed(is_gpu: bool, precision: str, thread_count: int) -> float:
    """Return a device's training speed, in units of two CPU cores in fp32."""
    if is_gpu:
        return 50.0
    return float((min(thread_count, 32) / 2) ** 0.7 * (2.0 if precision == "bf16" else 1.0))


def get_default_vocabulary_size(corpus_bytes: int) -> int:
    """Return 8,000 for 4 MB of text, growing with the cube root of `corpus_bytes` to the papers' 32,000."""
    return min(32_000, max(1000, int(round(8000 * (corpus_bytes / 4e6) ** (1 / 3), -3))))


def get_default_preset(workload: Workload) -> str:
    """Return the largest preset for which the corpus is large enough and the device fast enough."""
    pair_count = workload.pair_count
    if workload.is_gpu and pair_count >= 100_000:
        return "base" if pair_count >= 500_000 else "medium"
    return "small" if pair_count >= 100_000 or (pair_count >= 10_000 and workload.relative_speed >= 4) else "mini"


def get_default_batch(workload: Workload) -> dict[str, int]:
    """Return `batch_tokens` and `accumulate`. Larger corpora train for longer, and take larger batches."""
    rows: tuple[tuple[float, int, int], ...]
    if workload.is_gpu:
        rows = (200_000, 1024, 1), (2e6, 4096, 1), (3e7, 8192, 1), (1e8, 16_384, 1), (math.inf, 32_768, 2)
    else:
        rows = (50_000, 512, 1), (200_000, 1024, 1), (5e6, 2048, 1), (math.inf, 2048, 2)
    return next(
        {"batch_tokens": batch_tokens, "accumulate": accumulate}
        for token_limit, batch_tokens, accumulate in rows
        if workload.token_count < token_limit
    )


def get_teacher_token_budget(workload: Workload) -> float:
    """Return the target tokens to train a teacher on. Small corpora need many epochs, and speed affords more."""
    budget = 13_000 * math.sqrt(workload.token_count * max(1.0, workload.relative_speed))
    min_epochs = 10 if workload.is_gpu else 2
    return min(MAX_EPOCHS * workload.token_count, max(budget, min_epochs * workload.token_count))


def estimate_step_tokens(workload: Workload, overrides: dict[str, Any]) -> float:
    """Return the target tokens in one optimizer step, with the user's `overrides` of the batch size."""
    batch = get_default_batch(workload) | overrides
    return count_step_tokens(batch["batch_tokens"], batch["accumulate"], workload.token_count)


def count_step_tokens(batch_tokens: int, accumulate: int, corpus_token_count: int) -> float:
    """Return the expected target tokens in `accumulate` micro-batches of `batch_tokens`, which include padding."""
    return float(min(_NON_PADDING_RATIO * batch_tokens, corpus_token_count) * accumulate)


def get_paper_settings(pair_count: int) -> dict[str, Any]:
    """Return the settings of `--paper`. The authors' scripts take the higher dropout for their 0.6M pairs."""
    return PAPER_DEFAULTS | {"dropout": 0.3 if pair_count < 1_000_000 else 0.2}


def get_default_learning_rate(shape: TransformerConfig, overrides: dict[str, Any]) -> float:
    """Return the peak learning rate for `shape`, and for the optimizer that `overrides` select."""
    if overrides.get("optimizer") == "adam":
        return float(ADAM_DEFAULTS["learning_rate"])
    return float(round(TrainingSettings().learning_rate * (128 / shape.width) ** 0.75, 5))


def get_fine_tuning_ratios(workload: Workload) -> tuple[float, float]:
    """Return the ratios of a teacher's tokens and of its learning rate with which a longtail model is fine-tuned.

    Both are low for a small corpus, which would otherwise cause catastrophic forgetting.
    """
    token_ratio = min(0.3, 5 * workload.token_count / get_teacher_token_budget(workload))
    return token_ratio, 0.25 * min(1.0, math.sqrt(workload.pair_count / 4000))


def resolve_pretrained_settings(
    workload: Workload, steps: int | None, learning_rate: float | None
) -> tuple[int, TrainingSettings]:
    """Return the steps and settings for fine-tuning a Hugging Face model; `steps` and `learning_rate` override them.

    The default is three epochs, within what a CPU can do in hours or a GPU in minutes.
    """
    batch_tokens = 4096 if workload.is_gpu and workload.token_count >= 200_000 else 512
    max_steps = 3000 if workload.is_gpu else round(500 * max(1.0, workload.relative_speed))
    step_tokens = count_step_tokens(batch_tokens, 1, workload.token_count)
    steps = steps or min(max_steps, max(30, round(3 * workload.token_count / step_tokens)))
    return steps, TrainingSettings(
        "adam",
        learning_rate=learning_rate or 1e-4,
        weight_decay=0.0,
        label_smoothing=0.0,
        batch_tokens=batch_tokens,
        validate_every=math.ceil(steps / 4),
    )


def resolve_training_settings(
    workload: Workload, shape: TransformerConfig, steps: int, overrides: dict[str, Any], dropout_scale: float = 1.0
) -> TrainingSettings:
    """Return the default settings for training a model of `shape` for `steps`, with the user's `overrides` on top."""
    training_tokens = steps * estimate_step_tokens(workload, overrides)
    values: dict[str, Any] = get_default_batch(workload) | _get_validation_settings(workload, steps, training_tokens)
    epochs = training_tokens / workload.token_count  # more epochs need more regularization
    values["dropout"] = round(dropout_scale * min(0.3, max(0.05, 0.1 * math.log2(epochs / 6))), 2)
    values["learning_rate"] = get_default_learning_rate(shape, overrides)
    if workload.is_gpu:
        values |= {"softmax_share": 1.0, "pad_to": 8}
    if overrides.get("optimizer") == "adam":
        values |= ADAM_DEFAULTS
    return from_dict(TrainingSettings, values | select_settings(overrides, TrainingSettings))


def _get_validation_settings(workload: Workload, steps: int, training_tokens: float) -> dict[str, int]:
    """Fit validation into `VALIDATION_TIME_RATIO`: first by fewer sentences, then by fewer validations."""
    relative_cost = 20.0 if workload.is_gpu else 1.2  # of decoding a token, against training on one
    sentence_tokens = workload.token_count / workload.pair_count
    total_sentences = VALIDATION_TIME_RATIO * training_tokens / (relative_cost * sentence_tokens)
    sentence_count = int(min(1000, workload.valid_pair_count, max(100, total_sentences / MAX_VALIDATIONS)))
    # The ends of stages and the checkpoint average are validated too.
    validation_count = min(MAX_VALIDATIONS, max(1, int(total_sentences / sentence_count) - 2))
    return {"validation_sentences": sentence_count, "validate_every": math.ceil(steps / validation_count)}
