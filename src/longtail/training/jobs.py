"""Run a training job from its initial weights to a finished model directory."""

from pathlib import Path
from typing import Any

from longtail.decoding.families import DecodingOptions, get_family, parse_decoding_options
from longtail.inference.model_directory import WEIGHTS_FILE, ModelInfo, read_model_info, write_model_info
from longtail.models.hardware import Hardware, scope_torch_settings
from longtail.progress import logger
from longtail.protection.hints import DEFAULT_MAX_FREQUENCY, FREQUENCY_LIMITS
from longtail.protection.lexicon import Lexicon
from longtail.protection.profile import TextProfile
from longtail.storage.manifests import write_manifest
from longtail.storage.schema import to_dict
from longtail.training import checkpoints
from longtail.training.data import TrainingData
from longtail.training.distributed import SINGLE_PROCESS, DistributedContext
from longtail.training.settings import SUMMARY_FILE, TrainingJob, WeightInit
from longtail.training.trainer import Trainer

# A model is reported as still rising if the final fraction of its steps gained more than this much BLEU.
FINAL_STEPS_RATIO, RISING_BLEU_GAIN = 0.2, 0.5
TUNING_BLEU_TOLERANCE = 0.25  # smaller validation gains are treated as noise


@scope_torch_settings(is_training=True)
def pretrain(
    job: TrainingJob,
    data: TrainingData,
    hardware: Hardware,
    output_directory: Path,
    label: str,
    distributed: DistributedContext = SINGLE_PROCESS,
) -> None:
    """Train the first stage of `job`, and save a checkpoint in `output_directory` for other jobs to resume from."""
    trainer = Trainer(job, data, hardware, distributed=distributed)
    trainer.train(output_directory, label, end_step=job.stages[0].end)
    if distributed.is_main_process:
        checkpoint_path = output_directory / checkpoints.CHECKPOINT_FILE
        checkpoints.save_checkpoint(checkpoint_path, trainer.optimizer.state_dict(), trainer.state)
        write_manifest(output_directory / SUMMARY_FILE, _build_summary(trainer))


@scope_torch_settings(is_training=True)
def train_model(
    job: TrainingJob,
    data: TrainingData,
    hardware: Hardware,
    output_directory: Path,
    label: str,
    weight_init: WeightInit | None = None,
    distributed: DistributedContext = SINGLE_PROCESS,
    corpus_directory: str | None = None,
) -> None:
    """Train a model, average its best checkpoints, tune its decoding, and save it.

    Args:
        job: the family, dimensions, settings and stages.
        data: the corpora that the stages name, and the validation pairs.
        hardware: the device and precision.
        output_directory: receives the model. A checkpoint in it is resumed.
        label: names the model in progress messages.
        weight_init: the source of the initial weights. Default: random.
        distributed: every rank trains, and only the main process saves.
        corpus_directory: relative to the run directory; stored so that an export can find the validation set.
    """
    base_info = None
    if weight_init and weight_init.mode == "fine_tune":
        base_info = read_model_info(weight_init.directory)
        is_reverse = data.get_directions(job.stages[-1])[0] is not data.forward
        data = data.with_base_profile(TextProfile.load(weight_init.directory), is_reverse)
    hints = data.forward.profiles[0].hints
    data = data.with_hints(hints and hints.limit_frequency(DEFAULT_MAX_FREQUENCY))
    trainer = Trainer(job, data, hardware, base_info.fitted if base_info else None, distributed)
    if weight_init:
        _initialize_weights(trainer, weight_init)
    trainer.train(output_directory, label)
    if not distributed.is_main_process:
        return
    if step_count := trainer.state.skipped_steps:
        logger.warning(f"{label}: {step_count:,} steps were skipped because the gradient was not finite")
    if pair_count := trainer.state.skipped_pairs:
        logger.warning(
            f"{label}: {pair_count:,} times, a pair was skipped because its target was too long for its source"
        )

    averaged_steps, valid_bleu = _load_best_weights(trainer, output_directory)
    hint_limit = tune_hint_limit(trainer, hints) if hints else None
    trainer.data = data.with_hints(hints.limit_frequency(hint_limit) if hints and hint_limit else None)
    decoding_options = tune_decoding_options(trainer)

    checkpoints.save_tensors(output_directory / WEIGHTS_FILE, trainer.optimizer.get_weights())
    data.vocabulary.save(output_directory)
    results = {
        "averaged_steps": sorted(averaged_steps),
        "valid_bleu": valid_bleu,
        "still_rising": _is_still_rising(trainer),
        "hint_limit": hint_limit,
        "corpus_folder": corpus_directory,
    }
    write_manifest(output_directory / SUMMARY_FILE, _build_summary(trainer) | results)
    (direction,) = trainer.data.get_directions(trainer.stages[-1])
    direction.profiles[0].save(output_directory)
    info = ModelInfo(
        family=job.family,
        source_language=direction.languages[0],
        target_language=direction.languages[1],
        shape=to_dict(job.shape),
        decoding=to_dict(decoding_options),
        fitted=trainer.hyperparameters,
        length_ratio=max(direction.length_ratio, base_info.length_ratio if base_info else 0),
        sha256={},
    )
    write_model_info(output_directory, info)


def tune_hint_limit(trainer: Trainer, hints: Lexicon) -> int:
    """Return the word frequency up to which `hints` help on validation. The default wins within the tolerance."""
    scores = {}
    for limit in FREQUENCY_LIMITS:
        trainer.data = trainer.data.with_hints(hints.limit_frequency(limit))
        bonus = TUNING_BLEU_TOLERANCE if limit == DEFAULT_MAX_FREQUENCY else 0.0
        scores[limit] = trainer.validate(trainer.job.stages[-1]) + bonus
    return max(scores, key=scores.__getitem__)


def tune_decoding_options(trainer: Trainer) -> DecodingOptions:
    """Return the job's decoding options, or else the first of the family's grid within the tolerance of the best.

    Later entries lengthen the output more, which adds hallucinated words.
    """
    job = trainer.job
    if job.decoding is not None:
        return parse_decoding_options(job.family, job.decoding)
    family = get_family(job.family)
    if not family.tuning_grid:
        return family.default_options
    scores = [trainer.validate(job.stages[-1], options) for options in family.tuning_grid]
    threshold = max(scores) - TUNING_BLEU_TOLERANCE
    return next(options for options, score in zip(family.tuning_grid, scores, strict=True) if score >= threshold)


def _initialize_weights(trainer: Trainer, weight_init: WeightInit) -> None:
    if weight_init.mode == "resume":
        trainer.load_pretraining(weight_init.directory / checkpoints.CHECKPOINT_FILE)
        return
    names = trainer.optimizer.get_weights().keys()
    stored_weights = checkpoints.load_tensors(weight_init.directory / WEIGHTS_FILE)
    trainer.optimizer.load_state_dict({name: tensor for name, tensor in stored_weights.items() if name in names})


def _load_best_weights(trainer: Trainer, output_directory: Path) -> tuple[list[int], float]:
    """Load the average of the best snapshots, or the best alone if clearly better. Return their steps and BLEU."""
    steps, last_stage = trainer.get_best_steps(), trainer.stages[-1]
    ((_, best_bleu),) = trainer.state.get_best_validations(last_stage.start, last_stage.end, 1)
    if len(steps) > 1:
        trainer.optimizer.load_state_dict(checkpoints.average_snapshots(output_directory, steps))
        average_bleu = trainer.validate(last_stage)
        if average_bleu >= best_bleu - trainer.job.settings.average_tolerance:
            return steps, average_bleu
    trainer.optimizer.load_state_dict(checkpoints.average_snapshots(output_directory, steps[:1]))
    return steps[:1], best_bleu


def _is_still_rising(trainer: Trainer) -> bool:
    """A matching stage is ignored, because it gains BLEU however long the training was."""
    end_step = max((stage.end for stage in trainer.stages if not stage.matching), default=trainer.job.steps)
    split_step = round((1 - FINAL_STEPS_RATIO) * end_step)
    validations = trainer.state.validations
    earlier_best = max((bleu for step, bleu in validations if step <= split_step), default=0.0)
    return any(bleu > earlier_best + RISING_BLEU_GAIN for step, bleu in validations if split_step < step <= end_step)


def _build_summary(trainer: Trainer) -> dict[str, Any]:
    state, stage_summaries = trainer.state, []
    for stage in trainer.stages:
        for step, bleu in state.get_best_validations(stage.start, stage.end, 1):  # none if the stage has not run here
            batches = trainer.create_batch_stream(stage)
            counts = {"pairs": batches.pair_count, "pairs_too_long": batches.too_long_count}
            stage_summaries.append(to_dict(stage) | {"best_step": step, "best_valid_bleu": bleu} | counts)
    return {
        "parameters": sum(weight.numel() for weight in trainer.optimizer.get_weights().values()),
        "corpus_pairs": len(trainer.data.forward.raw.source),
        "stages": stage_summaries,
        "stopped_early": state.early_stop_step,
        "skipped_steps": state.skipped_steps,
        "skipped_pairs": state.skipped_pairs,
        "tokens_per_second": state.tokens_per_second,
        "training_seconds": round(state.training_seconds, 2),
        "validation_seconds": round(state.validation_seconds, 2),
        "hardware": str(trainer.hardware),
        "settings": trainer.job.settings,
        "seed": trainer.job.seed,
    }
