"""One training interface for longtail, fairseq and Eole, with the same text, subwords, model size and threads."""

import json
import subprocess
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from peers import Worker, get_peer_environment, install_peer

from longtail.decoding.families import get_family
from longtail.inference.text import TextTranslator
from longtail.models.engine import create_torch_engine
from longtail.models.hardware import Hardware
from longtail.models.presets import TransformerConfig
from longtail.text.lines import write_lines
from longtail.text.vocabulary import SPECIAL_TOKEN_COUNT
from longtail.training.data import TrainingData
from longtail.training.settings import TrainingJob
from longtail.training.trainer import Trainer

FAIRSEQ_FAMILIES = {
    "autoregressive": "--arch transformer --criterion label_smoothed_cross_entropy",
    "mask-predict": "--arch cmlm_transformer --task translation_lev --noise random_mask --criterion nat_loss",
    "levenshtein": "--arch levenshtein_transformer --task translation_lev --noise random_delete --criterion nat_loss",
}


@dataclass(frozen=True)
class PeerSettings:
    """Adam, with a linear warm-up and an inverse square root decay."""

    batch_tokens: int = 2048
    learning_rate: float = 5e-3
    warmup_steps: int = 400
    dropout: float = 0.1


class PeerCorpus:
    """`data` written to `directory` for the peers, with each token id as a word."""

    def __init__(self, data: TrainingData, directory: Path) -> None:
        self.data, self.directory = data, directory
        directory.mkdir(exist_ok=True)
        raw = data.forward.raw
        for side, (suffix, token_array) in enumerate({"s": raw.source, "t": raw.target}.items()):
            train_lines = (" ".join(map(str, token_array[index])) for index in range(len(token_array)))
            write_lines(directory / f"train.{suffix}", train_lines)
            write_lines(directory / f"valid.{suffix}", self.encode([pair[side] for pair in data.forward.valid]))
        token_ids = range(SPECIAL_TOKEN_COUNT - 1, len(data.vocabulary))
        write_lines(directory / "dictionary", (f"{token_id} 1" for token_id in token_ids))

    def encode(self, lines: list[str]) -> list[str]:
        """Return `lines` as space-separated token ids."""
        return [" ".join(map(str, token_ids)) for token_ids in self.data.vocabulary.encode(lines)]

    def decode(self, lines: list[str]) -> list[str]:
        """Return the text of `lines` of token ids, without the peer's special tokens."""
        return [self.data.vocabulary.decode([int(word) for word in line.split() if word.isdecimal()]) for line in lines]

    @cached_property
    def fairseq_directory(self) -> Path:
        """The corpus in fairseq's binary format."""
        command = [install_peer("fairseq") / "fairseq-preprocess", "-s", "s", "-t", "t", "--joined-dictionary"]
        command += ["--trainpref", self.directory / "train", "--srcdict", self.directory / "dictionary"]
        command += ["--destdir", self.directory / "binary"]
        subprocess.run(command, env=get_peer_environment(), capture_output=True, check=True)
        return self.directory / "binary"


class PeerLearner:
    """A peer's training of a model on `corpus`, in the process `worker`."""

    def __init__(self, corpus: PeerCorpus, worker: Worker) -> None:
        self._corpus, self._worker = corpus, worker
        self.parameter_count = worker.read_response()["parameters"]  # sent after the first step, which includes set-up

    def train(self, step_count: int) -> tuple[float, int]:
        """Train for `step_count` steps, and return the seconds and the target tokens."""
        response = self._worker.send_request(steps=step_count)
        return response["seconds"], response["tokens"]

    def translate(self, lines: list[str], **options: object) -> dict:
        """Return the worker's response for `lines` and the decoding `options`, with its "outputs" as text."""
        response = self._worker.send_request(lines=self._corpus.encode(lines), **options)
        return response | {"outputs": self._corpus.decode(response["outputs"])}


def start_fairseq(
    corpus: PeerCorpus, family: str, config: TransformerConfig, settings: PeerSettings, precision: str = "fp32"
) -> PeerLearner:
    """Start fairseq's training of a model of `family` and size `config` on `corpus`."""
    size_flags = " ".join(
        f"--{side}-embed-dim {config.width} --{side}-ffn-embed-dim {config.feed_forward} --{side}-layers {layers}"
        f" --{side}-attention-heads {config.heads} --{side}-normalize-before"
        for side, layers in (("encoder", config.encoder_layers), ("decoder", config.decoder_layers))
    )
    flags = (
        f"--cpu {FAIRSEQ_FAMILIES[family]} {size_flags} --share-all-embeddings --dropout {settings.dropout}"
        f" --optimizer adam --adam-betas (0.9,0.98) --lr {settings.learning_rate} --lr-scheduler inverse_sqrt"
        f" --warmup-updates {settings.warmup_steps} --warmup-init-lr 1e-7 --label-smoothing 0.1"
        f" --max-tokens {settings.batch_tokens} --num-workers 0 --required-batch-size-multiple 1"
        " --valid-subset train --disable-validation --no-save --log-format none"
    )
    if precision == "bf16":
        flags += " --bf16 --fp16-no-flatten-grads"
    worker = Worker("fairseq", corpus.fairseq_directory, *flags.split(), "--save-dir", corpus.directory / "models")
    return PeerLearner(corpus, worker)


def start_eole(
    corpus: PeerCorpus, config: TransformerConfig, settings: PeerSettings, precision: str = "fp32"
) -> PeerLearner:
    """Start Eole's training of an autoregressive model of size `config` on `corpus`."""
    directory = corpus.directory
    model = {
        "architecture": "transformer",
        "hidden_size": config.width,
        "heads": config.heads,
        "transformer_ff": config.feed_forward,
        "share_embeddings": True,
        "share_decoder_embeddings": True,
        "encoder": {"layers": config.encoder_layers},
        "decoder": {"layers": config.decoder_layers},
        "embeddings": {"word_vec_size": config.width, "position_encoding_type": "SinusoidalInterleaved"},
    }
    training = {
        "batch_type": "tokens",
        "batch_size": settings.batch_tokens,
        "normalization": "tokens",
        "num_workers": 0,
        "optim": "adam",
        "adam_beta2": 0.98,
        "decay_method": "noam",
        "warmup_steps": settings.warmup_steps,
        "learning_rate": settings.learning_rate * (config.width * settings.warmup_steps) ** 0.5,  # Noam's scale
        "max_grad_norm": 0,
        "dropout": [settings.dropout],
        "attention_dropout": [0.0],
        "label_smoothing": 0.1,
        "param_init_method": "xavier_uniform",
        "log_attention_entropy": False,
        "compute_dtype": precision,
        "bucket_size": len(corpus.data.forward.raw.source),
        "self_attn_backend": "pytorch",
        "valid_steps": 10**9,
        "save_checkpoint_steps": 0,
        "model_path": str(directory / "eole"),
    }
    data = {
        name: {"path_src": str(directory / f"{split}.s"), "path_tgt": str(directory / f"{split}.t")}
        for name, split in (("corpus", "train"), ("valid", "valid"))
    }
    eole_config = {
        "data": data,
        "src_vocab": str(directory / "dictionary"),
        "src_vocab_size": len(corpus.data.vocabulary),
        "share_vocab": True,
        "seed": 1,
        "report_every": 10**9,
        "model": model,
        "training": training,
    }
    return PeerLearner(corpus, Worker("eole", json.dumps(eole_config)))


class LongtailLearner:
    """longtail's training of `job` on `data`, in this process, with the methods of `PeerLearner`."""

    def __init__(self, data: TrainingData, job: TrainingJob, hardware: Hardware) -> None:
        self._trainer = Trainer(job, data, hardware)
        self._batches = {stage: self._trainer.create_batch_stream(stage) for stage in job.stages}
        self.parameter_count = sum(weight.numel() for weight in self._trainer.optimizer.get_weights().values())
        if hardware.can_compile:
            self._trainer.optimizer.compute_model.transformer.compile_layers()
        self.train(1)

    def train(self, step_count: int) -> tuple[float, int]:
        """Train for `step_count` steps, and return the seconds and the target tokens."""
        job, state = self._trainer.job, self._trainer.state
        start_time = time.perf_counter()
        outputs = []
        for step in range(state.step, min(job.steps, state.step + step_count)):
            stage = next(stage for stage in job.stages if stage.end > step)
            learning_rate = job.settings.get_learning_rate(step, job.steps, stage.end)
            outputs.append(self._trainer.train_step([self._batches[stage][step - stage.start]], learning_rate))
            state.step += 1
        outputs[-1].read()  # waits for the device
        return time.perf_counter() - start_time, sum(output.token_count for output in outputs)

    def translate(self, lines: list[str]) -> dict:
        """Return the "outputs" for `lines`, decoded with the family's validation options."""
        data, family = self._trainer.data, self._trainer.job.family
        options = get_family(family).get_validation_options()
        engine = create_torch_engine(self._trainer.optimizer.compute_model, family, options)
        translator = TextTranslator(engine, data.vocabulary, data.forward.length_ratio)
        return {"outputs": translator.translate_corpus_lines(lines)}
