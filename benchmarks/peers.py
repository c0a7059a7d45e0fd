"""Install each peer toolkit in its own environment, and run it in its own process."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from longtail.machine import get_cpu_thread_count
from longtail.progress import logger

WORKERS_DIRECTORY = Path(__file__).parent / "workers"
PEERS_DIRECTORY = Path(__file__).parents[1] / ".peers"
PIP_PACKAGES = {
    "ctranslate2": ["ctranslate2", "sentencepiece"],
    "eflomal": ["eflomal"],
    "eole": ["eole>=0.6.4", "aiohttp"],
}
CONDA_PACKAGES = {
    "eole": ["python=3.12", "pip"],  # its tokenizer has no build for our Python
    "fairseq": ["fairseq=0.12.3", "pytorch=*=cpu*"],  # the PyPI release does not build
}


def install_peer(peer: str) -> Path:
    """Install `peer` unless it is installed, and return the `bin` directory of its environment."""
    prefix = PEERS_DIRECTORY / peer
    if not (prefix / ".ready").exists():
        logger.info(f"Installing {peer} in {prefix}")
        if peer in CONDA_PACKAGES:
            command = ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *CONDA_PACKAGES[peer]]
        else:
            command = [sys.executable, "-m", "venv", prefix]
        subprocess.run(command, check=True)
        if peer in PIP_PACKAGES:
            subprocess.run([prefix / "bin" / "pip", "install", "--quiet", *PIP_PACKAGES[peer]], check=True)
        (prefix / ".ready").touch()
    return prefix / "bin"


def get_peer_environment() -> dict[str, str]:
    """Return an environment with longtail's thread count and allocator settings, and CTranslate2's widest kernels."""
    variables = {
        "OMP_NUM_THREADS": str(get_cpu_thread_count()),
        "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
        "MALLOC_MMAP_THRESHOLD_": str(1 << 28),
        "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    }
    if torch.cpu.get_capabilities().get("avx512_f"):
        variables["CT2_FORCE_CPU_ISA"] = "AVX512"
    return os.environ | variables


class Worker:
    """The process `workers/run_<peer>.py`. It is idle between requests, so that systems can be timed alternately."""

    def __init__(self, peer: str, *arguments: object) -> None:
        is_longtail = peer == "longtail"
        python = sys.executable if is_longtail else install_peer(peer) / "python"
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._process = subprocess.Popen(
            [python, WORKERS_DIRECTORY / f"run_{peer}.py", *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=None if is_longtail else get_peer_environment(),
            text=True,
        )

    def send_request(self, **request: object) -> dict:
        """Send `request` as JSON, and return the response."""
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return self.read_response()

    def read_response(self) -> dict:
        """Return the next response. If the process has ended, exit with the end of its log."""
        if line := self._process.stdout.readline():
            return json.loads(line)
        self._log.seek(0)
        raise SystemExit(self._log.read()[-3000:])

    def __del__(self) -> None:
        self._process.kill()
        self._process.wait()
