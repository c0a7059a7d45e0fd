"""`longtail export`: write a model for deployment, outside a run."""

from pathlib import Path
from typing import Any

from longtail.corpus.files import Corpus
from longtail.corpus.prepared import read_evaluation_set
from longtail.corpus.reading import open_corpus
from longtail.errors import require, require_known
from longtail.inference.model_directory import MODEL_MANIFEST, ModelInfo, find_models, read_model_info, require_weights
from longtail.machine import check_hardware
from longtail.pipeline.evaluation import EXPORT_PRECISIONS, select_export_pairs, write_export
from longtail.progress import logger
from longtail.storage.directories import LOCK_FILE, STAGING_DIRECTORY, stage_output_directory
from longtail.storage.hashing import compute_fingerprint
from longtail.storage.manifests import read_manifest
from longtail.storage.paths import expand_user_path
from longtail.storage.versions import list_cache_keys
from longtail.training.settings import SUMMARY_FILE


def export_model(
    model: str | Path,
    out: str | Path,
    *,
    valid: str | Path | None = None,
    precision: str = "auto",
    device: str = "auto",
    encoding: str | None = None,
    columns: str | None = None,
) -> dict[str, Any]:
    """Export `model` to the directory `out`, which then translates without torch. Return its `export` table.

    The export is verified on `valid`, or else on the model's validation set if it is still in its run directory.
    `precision` is "int8", "fp32", or "auto" for int8 if that passes. `device` runs the original for the comparison.
    """
    require_known("precision", precision, EXPORT_PRECISIONS)
    check_hardware(device, "auto")
    model_directory, out = find_models(model, ("student", "teacher"))[0], expand_user_path(out)
    info = read_model_info(model_directory)
    require_weights(model_directory, info)
    corpus = (
        _find_validation_set(model_directory, info)
        if valid is None
        else open_corpus(valid, info.languages, encoding, columns)
    )
    pairs = select_export_pairs(read_evaluation_set(corpus, info.languages)) if corpus else []
    require(
        bool(pairs) or precision != "int8", "int8 is fitted to validation sentences and checked on them; give --valid"
    )

    if (out / MODEL_MANIFEST).is_file() and (earlier := read_model_info(out).export):
        current_key, *earlier_keys = list_cache_keys("export", compute_fingerprint(info, precision, pairs))
        stored_key = earlier.get("fingerprint")
        content = "an export of an earlier longtail version" if stored_key in earlier_keys else "another export"
        require(stored_key == current_key, f"{out} holds {content}; choose another --out, or remove it")
        logger.info(f"{out} holds this export already")
        return earlier
    existing_files = (
        [path.name for path in out.iterdir() if path.name not in (LOCK_FILE, STAGING_DIRECTORY)] if out.is_dir() else []
    )
    require(not existing_files, f"{out} is not empty, and an export needs a directory of its own; choose another --out")

    if not pairs and precision == "auto":
        logger.warning(
            "With no validation data to check int8 on, the export is in fp32. --valid makes a faster and smaller one."
        )
    with stage_output_directory(out, MODEL_MANIFEST) as staging_directory:
        write_export(model_directory, precision, pairs, device, staging_directory)
    return read_model_info(out).export or {}


def _find_validation_set(model: Path, info: ModelInfo) -> Corpus | None:
    """Return the validation set of the training of `model`, if that is still in its run directory."""
    name = read_manifest(model / SUMMARY_FILE).get("corpus_folder") if (model / SUMMARY_FILE).is_file() else None
    root = model.resolve().parent.parent
    return Corpus.at(root / name / "valid", info.languages) if name and (root / name).is_dir() else None
