"""The training loop, for every family and recipe."""

import json
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from longtail.decoding.families import DecodingOptions, get_family
from longtail.errors import LongtailError
from longtail.evaluation.metrics import compute_bleu
from longtail.inference.text import TextTranslator
from longtail.models.batch import Batch
from longtail.models.engine import build_model, create_torch_engine
from longtail.models.hardware import Hardware
from longtail.models.loss import LexicalPrior, LossConfig
from longtail.progress import ProgressBar, logger
from longtail.report.curves import CURVES_FILE
from longtail.report.table import format_number
from longtail.storage.directories import wait_until_visible
from longtail.text.vocabulary import RESERVED_TOKEN_COUNT, SPECIAL_TOKEN_COUNT
from longtail.training import checkpoints
from longtail.training.batches import BatchStream
from longtail.training.checkpoints import TrainState
from longtail.training.data import TrainingData
from longtail.training.distributed import SINGLE_PROCESS, DistributedContext
from longtail.training.gradients import GradientAccumulator
from longtail.training.optimizer import Optimizer
from longtail.training.recipes import Stage, end_stage_early, find_raw_pretraining_stage
from longtail.training.settings import EARLY_STOP_BLEU_RATIO, TrainingJob, get_prior_weight
from longtail.training.signals import defer_signals

CURVE_INTERVAL = 10  # steps between two points of the learning curve
LOSS_WINDOW = 30  # steps in the reported mean loss
CHECKPOINT_SECONDS = 60.0
MIN_COMPILE_STEPS = 10_000  # fewer steps do not amortize a minute of compilation
MAX_CONSECUTIVE_SKIPPED_STEPS, MAX_CONSECUTIVE_EMPTY_STEPS = 10, 100
_RESERVED_EMBEDDING_SCALE = 0.25


@dataclass(frozen=True)
class StepOutput:
    """The result of one optimizer step. `metrics` stays on the device, because reading it synchronizes."""

    token_count: int
    pair_count: int
    metrics: Tensor  # [loss, skipped pairs, whether the gradient was finite]

    def read(self) -> tuple[float | None, int]:
        """Return the loss (None if the step was skipped), and the number of pairs that the family cannot represent."""
        loss, skipped_pair_count, is_finite = self.metrics.tolist()
        return loss if is_finite else None, round(skipped_pair_count)


class Trainer:
    """Trains the model of `job` on `data`.

    `hyperparameters` are those of a model that is being fine-tuned. By default they are fitted to `data`.
    """

    def __init__(
        self,
        job: TrainingJob,
        data: TrainingData,
        hardware: Hardware,
        hyperparameters: dict[str, float] | None = None,
        distributed: DistributedContext = SINGLE_PROCESS,
    ) -> None:
        self.job, self.data, self.hardware, self.distributed = job, data, hardware, distributed
        settings = job.settings
        raw = data.get_directions(job.stages[-1])[0].raw
        model_class = get_family(job.family).load_model_class()
        self.hyperparameters = hyperparameters or model_class.fit_hyperparameters(*raw.sample_lengths())
        vocabulary_size = len(data.vocabulary)
        model = build_model(job.family, job.shape, vocabulary_size, settings.dropout, job.seed, **self.hyperparameters)
        # Scale down byte and placeholder embeddings: an undertrained model otherwise emits only these tokens.
        model.transformer.embedding.data[SPECIAL_TOKEN_COUNT:RESERVED_TOKEN_COUNT] *= _RESERVED_EMBEDDING_SCALE
        self.optimizer = Optimizer(model, settings, hardware)
        tokens_per_step = settings.batch_tokens * settings.accumulate
        self._accumulator = GradientAccumulator(self.optimizer, hardware, distributed, tokens_per_step)
        self.state = TrainState()
        self._prior_table = [self.optimizer.compute_model.to_tensor(array) for array in data.prior or ()]

    @property
    def stages(self) -> list[Stage]:
        """The job's stages, with their boundaries moved by an early stop."""
        stop_step = self.state.early_stop_step
        return end_stage_early(self.job.stages, stop_step) if stop_step else self.job.stages

    @property
    def stage(self) -> Stage:
        """The stage of the next step."""
        return next((stage for stage in self.stages if stage.end > self.state.step), self.stages[-1])

    def load_checkpoint(self, path: Path) -> None:
        """Restore the weights, the optimizer's moments and `state` from the checkpoint at `path`."""
        tensors, self.state = checkpoints.load_checkpoint(path)
        self.optimizer.load_state_dict(tensors)

    def load_pretraining(self, path: Path) -> None:
        """Resume from another training's checkpoint at `path`. Of its `state`, only the step is kept."""
        self.load_checkpoint(path)
        self.state = TrainState(step=self.state.step)

    def train(self, output_directory: Path, label: str, end_step: int | None = None) -> None:
        """Train until `end_step` (default: the job's last), resuming from any checkpoint in `output_directory`.

        `label` titles the progress bar.
        """
        checkpoint_path = checkpoints.get_checkpoint_path(output_directory)
        if self.distributed.broadcast(checkpoint_path.exists()):
            wait_until_visible(checkpoint_path.exists, checkpoint_path)
            self.load_checkpoint(checkpoint_path)
            self.distributed.barrier()  # otherwise rank 0 could finish and rename the directory while another reads
        end_step = end_step or self.job.steps
        if self.distributed.is_main_process:
            checkpoint_path.parent.mkdir(exist_ok=True)
            with open(output_directory / CURVES_FILE, "ab") as curves:
                curves.truncate(self.state.curve_bytes)
        if self.hardware.can_compile and end_step - self.state.step >= MIN_COMPILE_STEPS:
            self.optimizer.compute_model.transformer.compile_layers()
        with ProgressBar(label, self.state.step, end_step) as progress_bar:
            while self.state.step < end_step:
                with defer_signals() as is_interrupted:
                    self._train_stage(self.stage, output_directory, progress_bar, is_interrupted)

    def create_batch_stream(self, stage: Stage) -> BatchStream:
        """Return the micro-batches of `stage`."""
        settings, corpora = self.job.settings, self.data.get_corpora(stage)
        stage_index = self.stages.index(stage)
        return BatchStream(corpora, settings.batch_tokens, self.job.seed, stage_index, pad_to=settings.pad_to)

    def train_step(self, batches: Sequence[Batch], learning_rate: float) -> StepOutput:
        """Apply one optimizer step on the micro-batches `batches`, which are the same on every rank."""
        if not self.optimizer.compute_model.training:
            self.optimizer.compute_model.train()
        metrics = self._accumulator.forward_backward(batches, self._get_loss_config())
        is_finite = self.optimizer.step(learning_rate)
        return StepOutput(
            token_count=sum(batch.token_count for batch in batches),
            pair_count=sum(len(batch.source) for batch in batches),
            metrics=torch.cat([metrics, is_finite[None]]),
        )

    def validate(self, stage: Stage, options: DecodingOptions | None = None) -> float:
        """Return the mean BLEU over the directions of `stage`. `options` default to the family's validation options."""
        start_time = time.perf_counter()
        options = options or get_family(self.job.family).get_validation_options()
        engine = create_torch_engine(self.optimizer.compute_model, self.job.family, options)
        directions = self.data.get_directions(stage)
        sentence_count = max(1, self.job.settings.validation_sentences // len(directions))
        scores = []
        for direction in directions:
            sources, references = zip(*direction.sample(sentence_count), strict=True)
            translator = TextTranslator(engine, self.data.vocabulary, direction.length_ratio, direction.processor)
            # Compiled layers would be recompiled for the shapes of decoding.
            with torch.compiler.set_stance("force_eager") if self.hardware.can_compile else nullcontext():
                hypotheses = translator.translate_corpus_lines(sources)
            scores.append(compute_bleu(hypotheses, references, direction.languages[1]))
        self.state.validation_seconds += time.perf_counter() - start_time
        return fmean(scores)

    def get_best_steps(self) -> list[int]:
        """Return the steps of the last stage whose weights are to be averaged, best first."""
        last_stage = self.stages[-1]
        best = self.state.get_best_validations(last_stage.start, last_stage.end, self.job.settings.average)
        return [step for step, _ in best]

    def _get_loss_config(self) -> LossConfig:
        settings, prior = self.job.settings, None
        prior_weight = get_prior_weight(self.state.step, self.job.steps)
        if self._prior_table and prior_weight:
            token_ids, probabilities = self._prior_table
            prior = LexicalPrior(token_ids, probabilities, prior_weight)
        return LossConfig(
            label_smoothing=settings.label_smoothing,
            softmax_ratio=settings.softmax_share,
            progress=self.state.step / self.job.steps,
            use_model_roll_in=settings.own_roll_in,
            prior=prior,
            use_matching=bool(self.stage.matching),
        )

    def _train_stage(
        self, stage: Stage, output_directory: Path, progress_bar: ProgressBar, is_interrupted: Callable[[], bool]
    ) -> None:
        settings, state, batches = self.job.settings, self.state, self.create_batch_stream(stage)
        recent_losses = deque[float](maxlen=LOSS_WINDOW)
        pending_outputs = []
        last_save_time, start_time = time.monotonic(), time.perf_counter()
        while state.step < stage.end and stage in self.stages:  # an early stop replaces `stage`
            learning_rate = settings.get_learning_rate(state.step, self.job.steps, stage.end)
            first_index = (state.step - stage.start) * settings.accumulate
            micro_batches = [batches[first_index + offset] for offset in range(settings.accumulate)]
            pending_outputs.append(self.train_step(micro_batches, learning_rate))
            state.step += 1
            # Counted back from the stage's end, so that its last step is validated and the intervals are equal.
            should_validate = (stage.end - state.step) % settings.validate_every == 0
            should_log = should_validate or state.step % CURVE_INTERVAL == 0
            if self.hardware.is_gpu and not should_log:
                continue  # reading the outputs would synchronize

            for output in pending_outputs:
                if (loss := self._record_output(output, stage, output_directory)) is not None:
                    recent_losses.append(loss)
            pending_outputs.clear()
            state.training_seconds += time.perf_counter() - start_time
            point: dict[str, Any] = {
                "step": state.step,
                "stage": stage.name,
                "learning_rate": learning_rate,
                "loss": round(fmean(recent_losses), 4) if recent_losses else None,
                "tokens_per_second": state.tokens_per_second,
            }
            if should_validate:
                point["valid_bleu"] = self._validate_and_save_snapshot(stage, output_directory)
            if should_log and self.distributed.is_main_process:
                with open(output_directory / CURVES_FILE, "ab") as curves:
                    state.curve_bytes += curves.write(json.dumps(point).encode() + b"\n")

            should_stop = self.distributed.all_reduce_sum(is_interrupted()) > 0
            should_save = should_stop or should_validate or time.monotonic() - last_save_time >= CHECKPOINT_SECONDS
            if should_save and self.distributed.is_main_process and not state.consecutive_skipped_steps:
                self._save_checkpoint(output_directory)
                last_save_time = time.monotonic()
            progress_bar.update(state.step, self._format_progress(stage, point["loss"]))
            if should_stop:
                logger.info(f"Stopping at step {state.step:,}")
                return
            start_time = time.perf_counter()

    def _save_checkpoint(self, output_directory: Path) -> None:
        path = checkpoints.get_checkpoint_path(output_directory)
        checkpoints.save_checkpoint(path, self.optimizer.state_dict(), self.state)
        checkpoints.prune_snapshots(output_directory, self.get_best_steps())

    def _format_progress(self, stage: Stage, loss: float | None) -> str:
        text = f"{stage.name}  loss {format_number(loss, 2)}  {self.state.tokens_per_second:,} tok/s"
        return f"{text}  BLEU {self.state.validations[-1][1]:.1f}" if self.state.validations else text

    def _validate_and_save_snapshot(self, stage: Stage, output_directory: Path) -> float:
        state, reference_bleu = self.state, self.job.reference_bleu
        bleu = self.distributed.broadcast(self.validate(stage) if self.distributed.is_main_process else 0)
        state.validations.append((state.step, bleu))
        can_stop_early = self.stages.index(stage) == find_raw_pretraining_stage(self.stages)
        if can_stop_early and reference_bleu and bleu >= EARLY_STOP_BLEU_RATIO * reference_bleu:
            state.early_stop_step = state.step
        if self.distributed.is_main_process and state.step in self.get_best_steps():
            snapshot_path = checkpoints.get_snapshot_path(output_directory, state.step)
            checkpoints.save_tensors(snapshot_path, self.optimizer.get_weights())
        return bleu

    def _record_output(self, output: StepOutput, stage: Stage, output_directory: Path) -> float | None:
        """Add `output` to the counters of `state`, and return its loss. Raises LongtailError if training is stuck."""
        state = self.state
        loss, skipped_pair_count = output.read()
        state.token_count += output.token_count
        state.skipped_pairs += skipped_pair_count
        is_empty = skipped_pair_count == output.pair_count
        state.consecutive_empty_steps = state.consecutive_empty_steps + 1 if is_empty else 0
        if state.consecutive_empty_steps >= MAX_CONSECUTIVE_EMPTY_STEPS:
            raise LongtailError(
                f"every target of the last {MAX_CONSECUTIVE_EMPTY_STEPS} steps was too long for a {self.job.family}"
                " model; a teacher that generates repetition loops needs more --teacher-steps"
            )
        state.skipped_steps += loss is None
        state.consecutive_skipped_steps = state.consecutive_skipped_steps + 1 if loss is None else 0
        limit = min(MAX_CONSECUTIVE_SKIPPED_STEPS, max(2, (self.job.steps - stage.start) // 2))
        if state.consecutive_skipped_steps >= limit:
            raise LongtailError(
                f"the loss was not finite for {state.consecutive_skipped_steps} steps in a row, up to step"
                f" {state.step}; lower learning_rate (the last good checkpoint, if any, stays in {output_directory})"
            )
        return loss
