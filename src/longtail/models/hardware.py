"""Choose the device and the precision by what the hardware can do."""

import os
import shutil
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from longtail.errors import require
from longtail.machine import check_hardware, get_cpu_thread_count
from longtail.process import is_dedicated_process, tune_allocator

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str
    threads: int

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> Hardware:
        check_hardware(device, precision)
        chosen = _find_device(device)
        if precision == "auto":
            precision = "bf16" if _has_fast_bf16(chosen) else "fp32"
        if is_dedicated_process():
            tune_allocator()
            torch.backends.cuda.enable_cudnn_sdp(False)
            torch.set_num_threads(_get_thread_limit())
        return cls(chosen, precision, _get_thread_limit())

    @property
    def dtype(self) -> torch.dtype:
        return _DTYPES[self.precision]

    @property
    def is_gpu(self) -> bool:
        return self.device.type == "cuda"

    @property
    def can_compile(self) -> bool:
        """torch.compile needs Triton, a recent GPU and a C compiler. Without them a model trains all the same."""
        return (
            self.is_gpu
            and _has_fast_bf16(self.device)
            and find_spec("triton") is not None
            and any(map(shutil.which, (os.environ.get("CC", "gcc"), "clang")))
            and Path(sysconfig.get_path("include"), "Python.h").is_file()
        )

    @contextmanager
    def seeded(self, rng: np.random.Generator) -> Iterator[None]:
        """Seed this device's generator, and no other, from `rng`. The caller's state comes back afterwards."""
        seed = int(rng.integers(1 << 62))
        with torch.random.fork_rng([self.device] if self.is_gpu else []):
            if self.is_gpu:
                with torch.cuda.device(self.device):
                    torch.cuda.manual_seed(seed)
            else:
                torch.default_generator.manual_seed(seed)
            yield

    def __str__(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.is_gpu else f"{self.threads} CPU threads"
        return f"{name}, {self.precision}"


@contextmanager
def scope_torch_settings(is_training: bool = False) -> Iterator[None]:
    """Inside the block, keep torch's threads within the CPU quota and disable cuDNN's attention.

    cuDNN builds a plan for every shape, and text has a new shape at each step. If `is_training`, the thread count is
    always restored, because the trainer's worker threads also change the default of threads that start later.
    """
    previous_count, thread_limit = torch.get_num_threads(), _get_thread_limit()
    should_set_threads = is_training or thread_limit != previous_count
    was_cudnn_enabled = torch.backends.cuda.cudnn_sdp_enabled()  # type: ignore[no-untyped-call]
    if should_set_threads:
        torch.set_num_threads(thread_limit)
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        if should_set_threads:
            torch.set_num_threads(previous_count)
        if was_cudnn_enabled:  # a concurrent scope that found it disabled must not leave it so
            torch.backends.cuda.enable_cudnn_sdp(True)


def _get_thread_limit() -> int:
    return min(torch.get_num_threads(), get_cpu_thread_count())


def _find_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"  # torchrun starts a process for each
    device = torch.device(name)
    require(name == "cpu" or (device.index or 0) < torch.cuda.device_count(), f"this machine has no device {name}")
    return device


def _has_fast_bf16(device: torch.device) -> bool:
    """Emulated bf16 runs, but ten times slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
