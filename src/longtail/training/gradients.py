"""Forward and backward passes of one step, sharded over ranks or threads. Sharding changes only the rounding."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from longtail.errors import LongtailError
from longtail.models.batch import Batch
from longtail.models.dropout import use_dropout_rng
from longtail.models.hardware import Hardware
from longtail.models.loss import LossConfig
from longtail.progress import logger
from longtail.training.distributed import DistributedContext
from longtail.training.optimizer import Optimizer

_MIN_TOKENS_PER_WORKER = 512  # a smaller shard does not amortize its thread
_MAX_WORKERS = 4  # more threads contend for the GIL


@dataclass(frozen=True)
class _Shard:
    batch: Batch
    start: int
    end: int
    weight: float  # the micro-batch's fraction of the step's tokens

    @property
    def row_count(self) -> int:
        return self.end - self.start

    def split(self, count: int) -> list[_Shard]:
        """Return `count` shards of nearly equal size. Some are empty if there are fewer rows."""
        bounds = [self.start + self.row_count * index // count for index in range(count + 1)]
        return [replace(self, start=start, end=end) for start, end in pairwise(bounds)]


class GradientAccumulator:
    """Computes the gradient of a step of about `tokens_per_step` tokens, and accumulates it in `optimizer`."""

    def __init__(
        self, optimizer: Optimizer, hardware: Hardware, distributed: DistributedContext, tokens_per_step: int
    ) -> None:
        self._optimizer, self._hardware, self._distributed = optimizer, hardware, distributed
        self._model = optimizer.compute_model
        self._parameters = list(self._model.parameters())
        self._split_count = 1  # per shard; doubles after each out-of-memory error
        # A small model's operations are too short for intra-op parallelism, so each CPU thread takes some rows instead.
        max_workers = 1
        if hardware.device.type == "cpu":
            max_workers = max(1, min(_MAX_WORKERS, tokens_per_step // _MIN_TOKENS_PER_WORKER))
        self._worker_count = max(count for count in range(1, max_workers + 1) if hardware.threads % count == 0)

    def forward_backward(self, batches: Sequence[Batch], config: LossConfig) -> Tensor:
        """Accumulate the gradient of the micro-batches `batches`. Return [loss, skipped pairs], on the device.

        After an out-of-memory error, the step restarts with shards of half the size, which later steps keep. Bisecting
        only the failed shard, as inference does, would fail again at every step and break DDP's all-reduce order.
        """
        while True:
            shards = self._get_local_shards(batches)
            try:
                if self._distributed.world_size > 1:
                    return self._run_distributed(shards, batches[0], config)
                return self._run_local(shards, config)
            except torch.OutOfMemoryError:
                if all(shard.row_count <= 1 for shard in shards):
                    raise LongtailError(
                        "CUDA out of memory with a micro-batch of 1 pair; use a smaller --preset"
                    ) from None
            self._optimizer.master_model.zero_grad()
            self._model.zero_grad()
            self._split_count *= 2
            logger.warning(f"CUDA out of memory; splitting each micro-batch into {self._split_count} shards")

    def _get_local_shards(self, batches: Sequence[Batch]) -> list[_Shard]:
        """Return this rank's non-empty shards. Their total number is a multiple of the number of ranks or threads."""
        rank, world_size = self._distributed.rank, self._distributed.world_size
        parallelism = world_size if world_size > 1 else self._worker_count
        shards_per_batch = math.lcm(len(batches), parallelism) // len(batches)
        token_count = sum(batch.token_count for batch in batches)
        shards = []
        for batch in batches:
            shards += _Shard(batch, 0, len(batch.source), batch.token_count / token_count).split(shards_per_batch)
        return [part for shard in shards[rank::world_size] for part in shard.split(self._split_count) if part.row_count]

    def _run_local(self, shards: list[_Shard], config: LossConfig) -> Tensor:
        def compute_gradients(shard: _Shard) -> tuple[Sequence[Tensor], Tensor]:
            loss, metrics = self._forward(self._model, shard, config)
            return torch.autograd.grad(loss, self._parameters), metrics

        map_shards = self._thread_pool.map if self._worker_count > 1 else map
        shard_metrics = []
        for gradients, metrics in map_shards(compute_gradients, shards):
            self._optimizer.accumulate(gradients)  # in shard order, so that the sum does not depend on thread timing
            shard_metrics.append(metrics)
        return torch.stack(shard_metrics).sum(0)

    def _run_distributed(self, shards: list[_Shard], dummy_batch: Batch, config: LossConfig) -> Tensor:
        """An idle rank runs a row of `dummy_batch` with weight 0, because DDP's all-reduce needs every rank."""
        model, is_idle = self._ddp_model, not shards
        shards = shards or [_Shard(dummy_batch, 0, 1, 0.0)]
        shard_metrics = []
        for shard in shards:
            with nullcontext() if shard is shards[-1] else model.no_sync():
                loss, metrics = self._forward(model, shard, config)
                if self._hardware.is_gpu:
                    # A started all-reduce cannot be retried, so an out-of-memory error must occur before the backward
                    # pass. This temporary allocation is larger than what that pass adds.
                    headroom_bytes = torch.cuda.memory_allocated(loss.device) // 4
                    torch.empty(headroom_bytes, dtype=torch.uint8, device=loss.device)
                try:
                    (loss * self._distributed.world_size).backward()  # type: ignore[no-untyped-call]  # DDP averages
                except torch.OutOfMemoryError:
                    raise LongtailError(
                        "CUDA out of memory in a distributed backward pass; rerun the command with more ranks to resume"
                    ) from None
            shard_metrics.append(metrics)
        gradients = [parameter.grad for parameter in self._parameters if parameter.grad is not None]
        model.zero_grad()
        self._optimizer.accumulate(gradients)
        total = torch.stack(shard_metrics).sum(0) * (not is_idle)
        torch.distributed.all_reduce(total, group=model.process_group)
        return total

    def _forward(self, model: nn.Module, shard: _Shard, config: LossConfig) -> tuple[Tensor, Tensor]:
        """Collate `shard` and run `model`, possibly a DDP wrapper. Return the weighted loss and the metrics."""
        batch = shard.batch.get_shard(shard.start, shard.end)
        dropout_seed = int(batch.rng.integers(1 << 62))
        tensor_batch = self._model.collate_batch(batch, config).to(self._hardware.device)
        if self._hardware.is_gpu:
            dropout_context = self._hardware.seeded(np.random.default_rng([dropout_seed, shard.start]))
        else:
            dropout_context = use_dropout_rng(np.random.default_rng(dropout_seed), shard.start)
        with dropout_context:
            loss = model(tensor_batch, config) * shard.weight
        return loss, torch.stack([loss.detach(), loss.new_full((), tensor_batch.skipped_pair_count)])

    @cached_property
    def _thread_pool(self) -> ThreadPoolExecutor:
        initializer = partial(_set_intra_op_threads, self._hardware.threads // self._worker_count)
        return ThreadPoolExecutor(self._worker_count, initializer=initializer)

    @cached_property
    def _ddp_model(self) -> DistributedDataParallel:
        group = None
        if self._hardware.is_gpu:
            torch.cuda.set_device(self._hardware.device)
            group = _get_nccl_group(torch.distributed.group.WORLD)
        return DistributedDataParallel(self._model, process_group=group, forward_sync_buffers=False)


@lru_cache(maxsize=1)
def _get_nccl_group(world_group: object) -> Any:
    """Return one group for all trainings under `world_group`, because each NCCL group holds GPU memory."""
    return torch.distributed.new_group(backend="nccl")


def _set_intra_op_threads(count: int) -> None:
    """Set the calling thread's intra-op thread count."""
    torch.get_num_threads()  # triggers torch's lazy per-thread initialization, which would override `count`
    torch.set_num_threads(count)
