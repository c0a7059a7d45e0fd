"""Time a few steps and a few translations of an untrained model, to estimate the duration of a run."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from longtail.decoding.arrays import pad_sequences
from longtail.decoding.families import get_family
from longtail.inference.text import Engine
from longtail.models.base import TranslationModel
from longtail.models.engine import build_model
from longtail.models.hardware import Hardware, scope_torch_settings
from longtail.training.data import TrainingData
from longtail.training.settings import TrainingJob
from longtail.training.trainer import Trainer

_MAX_TRAINING_SECONDS = 2.0
_CPU_SENTENCES, _GPU_SENTENCES = 48, 1024


@dataclass(frozen=True)
class Throughput:
    step_seconds: float
    token_seconds: float  # decoding time per target token


@scope_torch_settings(is_training=True)
def measure_throughput(
    job: TrainingJob,
    data: TrainingData,
    hardware: Hardware,
    max_steps: int,
    create_engine: Callable[[TranslationModel], Engine],
) -> Throughput:
    """Return the speed of `job`, timed over at most `max_steps` steps after one warm-up step.

    Decoding is timed on the engine that `create_engine` returns for the model.
    """
    trainer = Trainer(job, data, hardware)
    batches = trainer.create_batch_stream(job.stages[0])
    durations: list[float] = []
    while len(durations) < 2 or (len(durations) <= max_steps and sum(durations[1:]) < _MAX_TRAINING_SECONDS):
        start_time = time.perf_counter()
        trainer.train_step([batches[len(durations)]], learning_rate=0.0).read()
        durations.append(time.perf_counter() - start_time)

    # An untrained model decodes up to the length limit, so the limit is set to a realistic number of decoder steps.
    raw = data.forward.raw
    order = raw.sample_indices()[np.argsort(raw.sample_lengths()[0], kind="stable")]
    line_indices = order[len(order) // 2 :][: _GPU_SENTENCES if hardware.is_gpu else _CPU_SENTENCES]
    mean_length = float(raw.target.get_lengths(line_indices).mean())
    engine = create_engine(trainer.optimizer.compute_model)
    source = pad_sequences([raw.source[index] for index in line_indices], bos=False)
    max_lengths = np.full(len(line_indices), round(1.3 * mean_length + 1))
    start_time = time.perf_counter()
    engine.search(source, max_lengths)
    token_seconds = (time.perf_counter() - start_time) / (mean_length * len(line_indices) * engine.worker_count)
    return Throughput(float(np.mean(durations[1:])) * job.settings.accumulate, token_seconds)


def count_parameters(job: TrainingJob, data: TrainingData) -> int:
    """Return the number of parameters of the model that `job` trains on `data`."""
    fitted = get_family(job.family).load_model_class().fit_hyperparameters(*data.forward.raw.sample_lengths())
    model = build_model(job.family, job.shape, len(data.vocabulary), 0.0, job.seed, **fitted)
    return sum(parameter.numel() for parameter in model.parameters())
