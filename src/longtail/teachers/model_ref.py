"""Locate a pretrained model in a directory or on the Hugging Face Hub. Only data files are downloaded or read."""

import json
import re
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from longtail.errors import InputError, require, require_extra
from longtail.storage.hashing import compute_fingerprint, hash_file
from longtail.storage.paths import expand_user_path, wrap_read_errors

ARCHITECTURES = {"marian": "Marian", "m2m_100": "NLLB, M2M100", "t5": "T5", "mt5": "mT5"}
CONVERTED_WEIGHTS = "model.bin"
TOKENIZER_FILES = ("*.spm", "*.model", "*token*.json", "*vocab.json")
CONVERTED_FILES = (CONVERTED_WEIGHTS, "config.json", "*vocabulary.json", "*vocabulary.txt", "teacher.json")
_SAFETENSORS_FILES = ("model*.safetensors", "model.safetensors.index.json")
# OPUS-MT, NLLB and M2M100 are published in this format. It is loaded with weights_only=True, which runs no code.
_TORCH_FILES = ("pytorch_model*.bin", "pytorch_model.bin.index.json")
_MAX_POLL_TIMEOUT_SECONDS = (2**31 - 1) // 1000


class PretrainedModelRef(Struct, frozen=True):
    """A local directory, or one commit of a repository on the Hub."""

    name: str = field(name="name")
    commit: str | None = field(name="commit")  # None for a local directory

    @classmethod
    def resolve(cls, name: str | Path, required_file: str = "config.json") -> PretrainedModelRef:
        """Return a reference to the directory `name`, or to the current commit of the Hub repository `name`.

        The commit is found by downloading `required_file`, which should be small.
        """
        if is_hub_name(name):
            return cls(str(name), _download_snapshot(str(name), None, (required_file,)).name)
        path = expand_user_path(name)
        require(path.exists(), f"cannot find the model {path}")
        require(path.is_dir(), f"{path} is a file, not a model directory; checkpoints of other toolkits are not loaded")
        return cls(str(path), None)

    @property
    def label(self) -> str:
        """The name for reports, which contains no local path."""
        return self.name if self.commit else Path(self.name).resolve().name

    def compute_fingerprint(self) -> str:
        """Return a hash of the commit, or of the content of the local model files."""
        patterns = (*TOKENIZER_FILES, *CONVERTED_FILES, *_SAFETENSORS_FILES, *_TORCH_FILES)
        paths = [] if self.commit else glob_files(Path(self.name), *patterns)
        return compute_fingerprint(self.commit, {path.name: hash_file(path) for path in paths})

    def read_config(self) -> dict[str, Any]:
        """Return `config.json`. Raises InputError unless it is a CTranslate2 model or has one of `ARCHITECTURES`."""
        directory = self._fetch_files("config.json")
        config = read_json(directory / "config.json")
        require(
            bool(config) or (directory / CONVERTED_WEIGHTS).exists(),
            f"{self.name} is not a longtail, Hugging Face or CTranslate2 model: it has no config.json",
        )
        model_type = config.get("model_type")
        require(
            model_type is None or str(model_type) in ARCHITECTURES,
            f"{self.name} is a {model_type} model; supported teachers are {', '.join(ARCHITECTURES.values())}",
        )
        return config

    def is_converted(self) -> bool:
        """Return whether the model is already in CTranslate2's format."""
        if "model_type" not in self.read_config():
            return True
        return not self.commit and Path(self.name, CONVERTED_WEIGHTS).exists()

    def fetch_tokenizer(self) -> Path:
        """Return a local directory with the tokenizer files, downloading them if necessary."""
        return self._fetch_files(*TOKENIZER_FILES)

    def fetch_model(self) -> Path:
        """Return a local directory with the weights and the tokenizer, downloading them if necessary."""
        is_converted = self.is_converted()
        patterns: tuple[str, ...] = (CONVERTED_WEIGHTS,) if is_converted else _SAFETENSORS_FILES
        directory = self._fetch_files(*TOKENIZER_FILES, *CONVERTED_FILES, *patterns)
        if not is_converted and not glob_files(directory, *patterns):
            directory = self._fetch_files(*_TORCH_FILES)
            patterns += _TORCH_FILES
        expected_file = patterns[0].replace("*", "")
        require(bool(glob_files(directory, *patterns)), f"{self.name} has no weights: no {expected_file}")
        return directory

    def _fetch_files(self, *patterns: str) -> Path:
        return _download_snapshot(self.name, self.commit, patterns) if self.commit else Path(self.name)


def is_hub_name(name: str | Path) -> bool:
    """Return whether `name` is a Hub repository id. If its first component exists locally, it is a path instead."""
    is_valid_id = isinstance(name, str) and re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name, re.ASCII)
    return bool(is_valid_id) and not Path(Path(name).parts[0]).exists()


def glob_files(directory: Path, *patterns: str) -> list[Path]:
    """Return the files in `directory` that match any of `patterns`, sorted."""
    return sorted({path for pattern in patterns for path in directory.glob(pattern) if path.is_file()})


def read_json(path: Path) -> dict[str, Any]:
    """Return the JSON object in `path`, or an empty one if the file does not exist."""
    with wrap_read_errors(path):
        content = json.loads(path.read_bytes()) if path.exists() else {}
    require(isinstance(content, dict), f"{path} is damaged: it is not a JSON object")
    return dict(content)


def _download_snapshot(name: str, commit: str | None, patterns: tuple[str, ...]) -> Path:
    require_extra("teachers", f"{name} is not a directory, and downloading it", "huggingface_hub")
    from huggingface_hub import constants, snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    # An effectively infinite HF_HUB_ETAG_TIMEOUT, as used behind caching proxies, overflows poll() on connect.
    etag_timeout = constants.HF_HUB_ETAG_TIMEOUT
    constants.HF_HUB_ETAG_TIMEOUT = min(etag_timeout, _MAX_POLL_TIMEOUT_SECONDS)
    try:
        with disable_progress_bars():
            return Path(snapshot_download(name, revision=commit, allow_patterns=list(patterns), ignore_patterns="*/*"))
    except Exception as error:  # the Hub client and its HTTP library share no narrower class
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{name} is not a directory, and could not be fetched from the Hugging Face Hub: {cause}"
        ) from error
    finally:
        constants.HF_HUB_ETAG_TIMEOUT = etag_timeout
