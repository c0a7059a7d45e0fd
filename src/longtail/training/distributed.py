"""The process group that `torchrun` starts. Only the main process (rank 0) locks, plans and writes models."""

import gc
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from longtail import progress
from longtail.errors import LongtailError, require

# Ranks wait for the main process's long tasks on a socket, which closes if a rank dies, so no timeout is needed.
_COLLECTIVE_TIMEOUT = timedelta(days=20)


@dataclass(frozen=True)
class DistributedContext:
    rank: int = 0
    world_size: int = 1

    @property
    def is_main_process(self) -> bool:
        return self.rank == 0

    def broadcast(self, value: float) -> float:
        """Return the main process's `value`. Blocks until every rank has called it."""
        return self.all_reduce_sum(value * self.is_main_process)

    def all_reduce_sum(self, value: float) -> float:
        """Return the sum of `value` over all ranks."""
        if self.world_size == 1:
            return value
        import torch

        tensor = torch.tensor([value], dtype=torch.float64)
        torch.distributed.all_reduce(tensor)
        return float(tensor)

    def barrier(self) -> None:
        """Block until every rank has called this."""
        self.broadcast(0)

    @contextmanager
    def main_process_first(self) -> Iterator[None]:
        """Run the block on the main process, and only then on the other ranks."""
        if not self.is_main_process:
            self.barrier()
        yield
        if self.is_main_process:
            self.barrier()


SINGLE_PROCESS = DistributedContext()


@contextmanager
def init_distributed(device: str) -> Iterator[DistributedContext]:
    """Yield the context of `torchrun`'s process group, or `SINGLE_PROCESS`. Only the main process logs progress.

    Raises InputError if several ranks on one machine would use `device`.
    """
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ["WORLD_SIZE"] == "1":
        yield SINGLE_PROCESS
        return
    is_device_shared = device.startswith("cuda:") and os.environ.get("LOCAL_WORLD_SIZE") != "1"
    require(not is_device_shared, f"every rank would take {device}; leave --device out, and each takes its own GPU")
    # Group threads that outlive the interpreter abort the process, so no reference to the group may remain. This
    # module would keep one in its default arguments if it were first imported after the group is created.
    import torch.distributed.nn  # noqa: F401
    from torch import distributed

    distributed.init_process_group("gloo", timeout=_COLLECTIVE_TIMEOUT)
    context = DistributedContext(distributed.get_rank(), distributed.get_world_size())
    try:
        with progress.suppress_logging(not context.is_main_process):
            yield context
        context.barrier()  # torchrun's exit barrier times out if one machine runs minutes longer
    except RuntimeError as error:
        if not re.search("(closed|reset) by peer", str(error)):
            raise
        raise LongtailError(
            f"rank {context.rank} stopped because another rank failed; see that rank's error message"
        ) from error
    finally:
        gc.collect()  # an unreachable trainer still references the group
        distributed.destroy_process_group()
