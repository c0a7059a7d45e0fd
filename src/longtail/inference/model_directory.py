"""Model directories: the manifest, the integrity check of the files, and finding a model in a run directory."""

import shutil
from collections.abc import Iterable
from copy import replace
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from longtail.errors import InputError, require
from longtail.protection import profile
from longtail.protection.processor import TextProcessor
from longtail.storage.hashing import hash_file
from longtail.storage.manifests import read_manifest, write_manifest
from longtail.storage.paths import expand_user_path
from longtail.storage.schema import from_dict, to_dict
from longtail.text import vocabulary
from longtail.text.languages import score_language_match

MODEL_MANIFEST, WEIGHTS_FILE = "model.json", "model.safetensors"
TEXT_FILES = vocabulary.FILE_NAME, profile.FILE_NAME  # in both a model and its export
RUN_MANIFEST, REPORT_FILE, REPORT_PAGE, STUDIES_DIRECTORY = "run.json", "report.json", "report.html", "studies"


class ModelInfo(Struct, frozen=True):
    """The content of `model.json`."""

    family: str = field(name="family")
    source_language: str = field(name="source_language")
    target_language: str = field(name="target_language")
    shape: dict[str, int] = field(name="shape")
    decoding: dict[str, Any] = field(name="decoding")  # the default options of its search
    length_ratio: float = field(name="length_ratio")  # see `inference.text.LENGTH_SLACK`
    sha256: dict[str, str] = field(name="sha256")  # by file name
    fitted: dict[str, int | float] = field(name="fitted")  # see `TranslationModel.fit`
    # The export's engine, precision and verification scores; None for a model that is not an export.
    export: dict[str, Any] | None = field(name="export", default=None)

    @property
    def languages(self) -> tuple[str, str]:
        return self.source_language, self.target_language


def write_model_info(directory: Path, info: ModelInfo, files: Iterable[str] = (WEIGHTS_FILE, *TEXT_FILES)) -> ModelInfo:
    """Write the manifest of the model in `directory`, and return it: `info` with the hashes of `files`."""
    info = replace(info, sha256={name: hash_file(directory / name) for name in files})
    fields = {key: value for key, value in to_dict(info).items() if value is not None}
    write_manifest(directory / MODEL_MANIFEST, fields)
    return info


def read_model_info(directory: Path) -> ModelInfo:
    """Return the manifest of the model in `directory`. Raises InputError if it is invalid or a file's hash differs."""
    path = directory / MODEL_MANIFEST
    fields = read_manifest(path)
    try:
        info = from_dict(ModelInfo, fields)
    except InputError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    has_export_keys = info.export is None or {"engine", "precision"} <= info.export.keys()
    require(has_export_keys, f'{path} is damaged: "export" lacks "engine" or "precision"')
    for name in sorted({*TEXT_FILES, *(info.sha256 if info.export else [WEIGHTS_FILE])}):
        require(Path(name).name == name, f"{path} is damaged: the file {name!r} is outside its directory")
        require(
            hash_file(directory / name) == info.sha256.get(name),
            f"{directory / name} is damaged or belongs to another model: its hash is not the one in {MODEL_MANIFEST}",
        )
    return info


def load_processor(directory: Path, info: ModelInfo) -> TextProcessor:
    """Return the pre- and post-processor of the model in `directory`, whose manifest is `info`."""
    return TextProcessor.create(info.languages, profile.TextProfile.load(directory))


def copy_model(source: Path, destination: Path) -> None:
    """Copy the model in the directory `source` into the existing directory `destination`."""
    for name in (MODEL_MANIFEST, *read_model_info(source).sha256):
        shutil.copyfile(source / name, destination / name)


def list_model_files(path: str | Path) -> list[Path]:
    """Return the files of the model at `path` or, for a run directory, its manifests and those of all its models."""
    path = expand_user_path(path)
    files = [path / RUN_MANIFEST, path / REPORT_FILE]
    for directory in [path, *(path / name for name in read_run_report(path).get("models", {}).values())]:
        manifest = directory / MODEL_MANIFEST
        if manifest.is_file():
            files += [manifest, *(directory / name for name in read_manifest(manifest).get("sha256", ()))]
    return files


def require_weights(directory: Path, info: ModelInfo) -> None:
    """Raise InputError if `info`, the manifest in `directory`, is that of an export."""
    require(
        not info.export, f"{directory} is an export, which can only translate; name the model that it was made from"
    )


def has_weights(directory: Path) -> bool:
    """Return whether `directory` contains a longtail model that is not an export."""
    return (directory / MODEL_MANIFEST).is_file() and (directory / WEIGHTS_FILE).is_file()


def is_model_or_run_directory(path: Path) -> bool:
    """Return whether `path` contains the manifest of a longtail model, export or run."""
    return (path / MODEL_MANIFEST).is_file() or (path / RUN_MANIFEST).is_file()


def find_model_for_direction(
    path: str | Path, roles: tuple[str, ...], src: str | None, tgt: str | None, family: str | None = None
) -> tuple[Path, ModelInfo]:
    """Return the directory and manifest of the first of `find_models(path, roles)` that translates `src` to `tgt`.

    A language of None matches any, and models of `family` take precedence. Raises InputError if none matches.
    """
    models = [(directory, read_model_info(directory)) for directory in find_models(path, roles)]
    models.sort(key=lambda model: model[1].family != family)
    for directory, info in models:
        if _matches_direction(info.languages, src, tgt):
            return directory, info
    directions = dict.fromkeys(" to ".join(info.languages) for _, info in models)
    raise InputError(f"{path} translates {' and '.join(directions)}, not {src or 'anything'} to {tgt or 'anything'}")


def read_run_report(path: str | Path) -> dict[str, Any]:
    """Return the content of `report.json` if `path` is a finished run directory, and otherwise an empty dict."""
    path = expand_user_path(path)
    is_finished_run = (path / RUN_MANIFEST).is_file() and (path / REPORT_FILE).is_file()
    return read_manifest(path / REPORT_FILE) if is_finished_run else {}


def find_pretrained_teacher(path: str | Path, src: str | None, tgt: str | None) -> tuple[Path, tuple[str, str]] | None:
    """Return the directory and the languages of the `src` to `tgt` teacher of the run at `path`.

    A language of None matches any, the forward teacher first. The result is None unless that teacher is a pretrained
    model of another toolkit.
    """
    report = read_run_report(path)
    if not report:
        return None
    run_languages = report["source_language"], report["target_language"]
    for role, languages in (("teacher", run_languages), ("reverse_teacher", run_languages[::-1])):
        if _matches_direction(languages, src, tgt):
            is_pretrained = role in report["supplied"] and role not in report["models"]
            return (expand_user_path(path) / report["supplied"][role]["folder"], languages) if is_pretrained else None
    return None


def require_direction(name: str | Path, languages: tuple[str, str], requested: tuple[str, str]) -> None:
    """Raise InputError unless the `languages` of the model `name` match the `requested` source and target."""
    message = f"{name} translates {' to '.join(languages)}, not {' to '.join(requested)}"
    require(_matches_direction(languages, *requested), message)


def _matches_direction(languages: tuple[str, str], src: str | None, tgt: str | None) -> bool:
    pairs = zip((src, tgt), languages, strict=True)
    return all(requested is None or score_language_match(requested, language) for requested, language in pairs)


def find_models(path: str | Path, roles: tuple[str, ...]) -> list[Path]:
    """Return `[path]` for a model directory or, for a run directory, the directories of those `roles` that it has.

    Raises InputError if there is none.
    """
    path = expand_user_path(path)
    require(path.exists(), f"cannot find the model {path}")
    if (path / MODEL_MANIFEST).is_file():
        return [path]
    require(
        (path / RUN_MANIFEST).is_file(),
        f"{path} is not a longtail model or run directory; checkpoints of other toolkits and pickles are never loaded",
    )
    has_report = (path / REPORT_FILE).is_file()
    require(
        has_report or not (path / STUDIES_DIRECTORY).is_dir(),
        f'{path} holds a study; name one of its models, which "models" in {path / STUDIES_DIRECTORY}/*.json lists',
    )
    require(has_report, f"the run in {path} has not finished; rerun its command to resume it")
    models: dict[str, str] = read_manifest(path / REPORT_FILE).get("models", {})
    directories = [path / models[role] for role in roles if role in models]
    require(bool(directories), f"{path / REPORT_FILE} names no model")
    return directories
