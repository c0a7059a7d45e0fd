"""Fine-tune a Hugging Face model on the user's corpus, so that its translations use the corpus's terminology."""

import shutil
import time
from collections.abc import Callable, Sequence
from itertools import batched
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from longtail.corpus.files import Corpus
from longtail.corpus.tokens import TokenArray, TokenPairs
from longtail.corpus.units import Pair
from longtail.decoding.arrays import Ids, pad_sequences
from longtail.errors import LongtailError
from longtail.models.hardware import Hardware, scope_torch_settings
from longtail.progress import ProgressBar
from longtail.storage.directories import SCRATCH_DIRECTORY
from longtail.storage.manifests import write_manifest
from longtail.teachers.conversion import load_transformer, silence_transformers
from longtail.teachers.model_ref import TOKENIZER_FILES, glob_files
from longtail.teachers.pretrained import TeacherTokenizer, read_vocabulary
from longtail.text.lines import read_lines
from longtail.text.vocabulary import SPECIAL_TOKEN_COUNT
from longtail.training import checkpoints
from longtail.training.adam import AdamW
from longtail.training.batches import BatchStream
from longtail.training.checkpoints import TrainState
from longtail.training.settings import SUMMARY_FILE, TrainingSettings
from longtail.training.signals import defer_signals

CHECKPOINT_SECONDS = 600.0  # with Adam's moments, a checkpoint takes gigabytes
_VALIDATION_BATCH_SIZE = 16
_IGNORE_INDEX = -100


class FineTuner:
    """Trains a Transformers model with AdamW.

    Token ids are offset by `SPECIALS`, so that longtail's token arrays and batches can hold them.
    """

    def __init__(
        self, model_directory: Path, converted_directory: Path, settings: TrainingSettings, hardware: Hardware
    ) -> None:
        """Load the weights in `model_directory`, and the tokenizer and prompt of their `converted_directory`."""
        self._settings, self._hardware, self._model_directory = settings, hardware, model_directory
        tokenizer = TeacherTokenizer(converted_directory)
        self._encoders = [
            _make_encoder(tokenizer.encode_sources, read_vocabulary(converted_directory, "source")),
            _make_encoder(tokenizer.encode_targets, read_vocabulary(converted_directory, "target")),
        ]
        self._max_tokens = tokenizer.info.max_tokens
        self.model = load_transformer(model_directory, tokenizer.info.name).to(hardware.device)
        self._parameters = {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}
        self._optimizer = AdamW(self._parameters, settings.weight_decay)

    def estimate_step_seconds(self, pairs: list[Pair]) -> float:
        """Return the duration of one optimizer step, extrapolated from a forward and backward pass on some `pairs`."""
        source, target = self._collate_pairs(pairs[:_VALIDATION_BATCH_SIZE])
        for _ in range(2):  # the first pass is a warm-up
            start_time = time.perf_counter()
            self._compute_loss(source, target, 0.0).backward()  # type: ignore[no-untyped-call]
        tokens_per_step = self._settings.batch_tokens * self._settings.accumulate
        return (time.perf_counter() - start_time) * tokens_per_step / max(source.size, target.size)

    @scope_torch_settings(is_training=True)
    def train(
        self, corpus: Corpus, valid_pairs: list[Pair], step_count: int, seed: int, output_directory: Path, label: str
    ) -> None:
        """Train on `corpus` for `step_count` steps, resuming from any checkpoint in `output_directory`.

        The weights with the lowest loss on `valid_pairs`, possibly the initial ones, are saved there. `seed` fixes
        the batches and dropout, and `label` titles the progress bar.
        """
        settings, scratch_directory = self._settings, output_directory / SCRATCH_DIRECTORY
        checkpoint_path, best_path = checkpoints.get_checkpoint_path(output_directory), scratch_directory / "best"
        checkpoint_path.parent.mkdir(exist_ok=True)
        source, target = [
            TokenArray.write(scratch_directory / side, read_lines(path), encode)
            for side, path, encode in zip(("source", "target"), corpus.files, self._encoders, strict=True)
        ]
        batches = BatchStream([TokenPairs(source, target)], settings.batch_tokens, seed, 0, self._max_tokens - 1)
        if checkpoint_path.exists():
            tensors, record = checkpoints.load_checkpoint(checkpoint_path)
            self._load_state_dict(tensors)
        else:
            record = TrainState()
            self._validate(valid_pairs, record, best_path)

        last_save_time = time.monotonic()
        with ProgressBar(label, record.step, step_count) as meter:
            while record.step < step_count:
                with defer_signals() as is_stopped:
                    learning_rate = settings.get_learning_rate(record.step + 1, step_count + 1, step_count + 1)
                    self._train_step(batches, record.step, learning_rate)
                    record.step += 1
                    should_validate = (step_count - record.step) % settings.validate_every == 0
                    if should_validate:
                        self._validate(valid_pairs, record, best_path)
                    if is_stopped() or should_validate or time.monotonic() - last_save_time >= CHECKPOINT_SECONDS:
                        checkpoints.save_checkpoint(checkpoint_path, self._state_dict(), record)
                        last_save_time = time.monotonic()
                meter.update(record.step, f"validation loss {record.validations[-1][1]:.3f}")

        self._load_state_dict(checkpoints.load_tensors(best_path))
        with silence_transformers():
            self.model.save_pretrained(output_directory)
        for path in glob_files(self._model_directory, *TOKENIZER_FILES):
            shutil.copyfile(path, output_directory / path.name)
        losses = [{"step": step, "valid_loss": round(loss, 4)} for step, loss in record.validations]
        summary = {"validations": losses, "hardware": str(self._hardware), "seed": seed}
        write_manifest(output_directory / SUMMARY_FILE, summary)

    def _train_step(self, batches: BatchStream, step: int, learning_rate: float) -> None:
        settings = self._settings
        micro_batches = [batches[step * settings.accumulate + index] for index in range(settings.accumulate)]
        token_count = sum(int((batch.target >= SPECIAL_TOKEN_COUNT).sum()) for batch in micro_batches)
        self.model.train()
        for batch in micro_batches:
            with self._hardware.seeded(batch.rng):
                loss = self._compute_loss(batch.source, batch.target[:, 1:], settings.label_smoothing)
            (loss / token_count).backward()  # type: ignore[no-untyped-call]
        # Marian's decoder starts from the padding embedding, which CTranslate2 assumes to be zero.
        if self.model.config.model_type == "marian":
            self.model.get_decoder().embed_tokens.weight.grad[self.model.config.pad_token_id] = 0
        if not torch.nn.utils.clip_grad_norm_(self._parameters.values(), settings.clip_norm).isfinite():
            raise LongtailError(f"non-finite gradient at step {step + 1} of fine-tuning the teacher; lower adapt_rate")
        self._optimizer.step(learning_rate)
        self.model.zero_grad()

    @torch.no_grad()
    def _validate(self, valid_pairs: list[Pair], record: TrainState, best_path: Path) -> None:
        self.model.eval()
        sorted_pairs = sorted(valid_pairs, key=lambda pair: len(pair[1]))
        batches = list(map(self._collate_pairs, batched(sorted_pairs, _VALIDATION_BATCH_SIZE, strict=False)))
        total_loss = sum(float(self._compute_loss(source, target, 0.0)) for source, target in batches)
        loss = total_loss / sum(int((target >= SPECIAL_TOKEN_COUNT).sum()) for _, target in batches)
        if all(loss <= earlier_loss for _, earlier_loss in record.validations):
            checkpoints.save_tensors(best_path, dict(self._parameters))
        record.validations.append((record.step, loss))

    def _collate_pairs(self, pairs: Sequence[Pair]) -> tuple[Ids, Ids]:
        sides = zip(self._encoders, zip(*pairs, strict=True), strict=True)
        source, target = (pad_sequences(encode(lines), bos=False)[:, : self._max_tokens] for encode, lines in sides)
        return source, target

    def _compute_loss(self, source: Ids, target: Ids, label_smoothing: float) -> Tensor:
        """Return the cross-entropy summed over the tokens of `target`."""
        device, config = self._hardware.device, self.model.config
        # Removing the offset makes longtail's padding and EOS negative.
        input_ids, labels = (torch.from_numpy(rows - SPECIAL_TOKEN_COUNT).to(device) for rows in (source, target))
        decoder_input_ids = F.pad(labels[:, :-1], (1, 0), value=config.decoder_start_token_id)
        with torch.autocast(device.type, torch.bfloat16, enabled=self._hardware.precision == "bf16"):
            logits = self.model(
                input_ids=input_ids.where(input_ids >= 0, config.pad_token_id),
                attention_mask=input_ids >= 0,
                decoder_input_ids=decoder_input_ids.where(decoder_input_ids >= 0, config.pad_token_id),
                use_cache=False,
            ).logits
        labels = labels.where(labels >= 0, _IGNORE_INDEX).flatten()
        return F.cross_entropy(logits.flatten(0, 1).float(), labels, reduction="sum", label_smoothing=label_smoothing)

    def _state_dict(self) -> dict[str, Tensor]:
        return self._parameters | self._optimizer.state_dict()

    @torch.no_grad()
    def _load_state_dict(self, tensors: dict[str, Tensor]) -> None:
        state = self._state_dict()
        for name, tensor in tensors.items():
            state[name].copy_(tensor)


def _make_encoder(
    tokenize: Callable[[Sequence[str]], list[list[str]]], vocabulary: list[str]
) -> Callable[[Sequence[str]], list[list[int]]]:
    token_ids = {token: token_id for token_id, token in enumerate(vocabulary, SPECIAL_TOKEN_COUNT)}
    unknown_id = token_ids.get("<unk>", SPECIAL_TOKEN_COUNT)

    def encode_lines(lines: Sequence[str]) -> list[list[int]]:
        return [[token_ids.get(token, unknown_id) for token in tokens] for tokens in tokenize(lines)] if lines else []

    return encode_lines
