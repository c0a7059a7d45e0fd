"""`longtail analyze`: link analysis of a corpus and of its forward and reverse translations."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from longtail.corpus.reading import open_corpus
from longtail.errors import require
from longtail.evaluation.corpora import summarise_corpora
from longtail.evaluation.judging import read_dictionary, read_judgements, write_sample
from longtail.inference.model_directory import REPORT_FILE
from longtail.pipeline.evaluation import link_corpora
from longtail.storage.manifests import read_manifest
from longtail.storage.paths import check_output_file, expand_user_path
from longtail.text.languages import check_languages


def analyze(
    run: str | Path | None = None,
    *,
    src: str | None = None,
    tgt: str | None = None,
    train: str | Path | Sequence[str | Path] | None = None,
    forward_data: str | Path | None = None,
    reverse_data: str | Path | None = None,
    dictionary: str | Path | None = None,
    judgements: str | Path | None = None,
    sample: str | Path | None = None,
    sample_size: int = 100,
    seed: int = 1,
    encoding: str | None = None,
    columns: str | None = None,
) -> dict[str, Any]:
    """Return the complexity and the rare-word links of each corpus of a `run`, or of `train` and its translations."""
    translations = {
        name: data for name, data in (("forward", forward_data), ("reverse", reverse_data)) if data is not None
    }
    if run is not None:
        root = expand_user_path(run)
        require(not (src or tgt or train or translations), "give either a run folder, or --src, --tgt and --train")
        require((root / REPORT_FILE).is_file(), f"{root} is not a finished run")
        report = read_manifest(root / REPORT_FILE)
        src, tgt, train = report["source_language"], report["target_language"], root / report["corpus_folder"] / "train"
        translations = {
            name: root / entry["folder"] / "train"
            for name, entry in report["distilled"].items()
            if name in ("forward", "reverse")
        }
    require(bool(src and tgt and train), "give a run folder, or --src, --tgt and --train")
    assert src and tgt and train
    check_languages(src, tgt)
    require(sample_size > 0 and seed >= 0, "sample_size must be above 0, and seed at least 0")
    if sample is not None:
        check_output_file(expand_user_path(sample))
        require(
            not expand_user_path(sample).exists(), f"{sample} exists, and may hold judgements; choose another --sample"
        )
    entries = None if dictionary is None else read_dictionary(expand_user_path(dictionary), (src, tgt))
    judgement_rows = (
        None if judgements is None else read_judgements(expand_user_path(judgements), ["raw", *translations])
    )

    corpora = link_corpora(open_corpus(train, (src, tgt), encoding, columns), translations, (src, tgt))
    if sample is not None:
        write_sample(expand_user_path(sample), corpora, sample_size, seed)
    return summarise_corpora(corpora, entries, judgement_rows)
