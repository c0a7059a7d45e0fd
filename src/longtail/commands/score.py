"""`longtail score`: measure the output of any systems."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from longtail.corpus.files import get_short_names
from longtail.corpus.reading import Name, open_corpus
from longtail.errors import InputError, require, require_known
from longtail.evaluation.comparison import Comparison, ScoringOptions, System
from longtail.evaluation.lexical import BUCKET_SCHEMES
from longtail.evaluation.metrics import TOKENIZERS
from longtail.inference.model_directory import list_model_files, require_direction
from longtail.report.verdict import format_verdict
from longtail.storage.paths import check_output_file, expand_user_path, to_path_list
from longtail.text.languages import check_languages
from longtail.text.lines import normalize_whitespace, read_lines
from longtail.translator import Translator

Texts = Name | Sequence[Name] | Mapping[str, Sequence[str]]  # files, or lines by name
Named = dict[str, list[str]]


def score(
    *,
    src: str,
    tgt: str,
    ref: Texts,
    hyp: Texts = (),
    source: Name | Sequence[str] | None = None,
    train: Name | Sequence[Name] | None = None,
    model: Name | Sequence[Name] = (),
    tokenizer: str | None = None,
    lowercase: bool = False,
    buckets: str = "test",
    seed: int = 1,
    html: Name | None = None,
    device: str = "auto",
    encoding: str | None = None,
    columns: str | None = None,
) -> dict[str, Any]:
    """What `longtail score --json` prints. The first system is the baseline, and models come after `hyp`."""
    check_languages(src, tgt)
    require_known("buckets", buckets, BUCKET_SCHEMES)
    require_known("tokenizer", "13a" if tokenizer is None else tokenizer, TOKENIZERS)
    require(seed >= 0, f"seed must be at least 0, not {seed}")
    require(
        source is not None or not (train or model), "--train and --model need --source, the text that was translated"
    )
    references, outputs = _read(ref), _read(hyp)
    sources = {} if source is None else _read(source if isinstance(source, str | Path) else {"the source": source})
    require(bool(references), "give a reference with --ref")
    require(bool(outputs or model), "give a system's output with --hyp, or a model with --model")
    _match_lengths([*references.items(), *sources.items(), *outputs.items()])
    corpus = None if train is None else open_corpus(train, (src, tgt), encoding, columns)
    if html is not None:
        files = [
            expand_user_path(name)
            for texts in (ref, hyp)
            if not isinstance(texts, Mapping)
            for name in to_path_list(texts)
        ]
        files += [expand_user_path(source)] if isinstance(source, str | Path) else []
        files += [file for name in to_path_list(model) for file in list_model_files(name)]
        check_output_file(expand_user_path(html), *files, *(corpus.files if corpus else ()))

    lines = next(iter(sources.values()), None)
    names = _distinct(
        [*(outputs if isinstance(hyp, Mapping) else _labels(to_path_list(hyp))), *_labels(to_path_list(model))]
    )
    systems = [System(own) for own in outputs.values()] + [
        _translate(name, lines or [], (src, tgt), device) for name in to_path_list(model)
    ]
    background = None
    if corpus:
        from longtail.evaluation.training_statistics import TrainingStatistics

        background = TrainingStatistics.load_or_compute(corpus)
    comparison = Comparison(
        list(references.values()), tgt, ScoringOptions(tokenizer, lowercase, buckets, seed), lines, background
    )
    test: dict[str, Any] = {"name": next(iter(ref)) if isinstance(ref, Mapping) else Path(to_path_list(ref)[0]).name}
    test |= comparison.compare_systems(dict(zip(names, systems, strict=True)), against=names[0])
    report: dict[str, Any] = {"source_language": src, "target_language": tgt, "verdict": format_verdict([test])}
    if html is not None:
        from longtail.report.page import write_page

        write_page(expand_user_path(html), report | {"tests": [test]})
    return report | test | {"systems": [{"name": name, **own} for name, own in test["systems"].items()]}


def _labels(names: list[Name]) -> list[str]:
    short = get_short_names([Path(name) for name in names])
    return [short[Path(name)] for name in names]


def _distinct(names: list[str]) -> list[str]:
    return [f"{name} ({names[:n].count(name) + 1})" if name in names[:n] else name for n, name in enumerate(names)]


def _read(texts: Texts) -> Named:
    if isinstance(texts, Mapping):
        require(not any(isinstance(lines, str) for lines in texts.values()), "give each text as a list of lines")
        return {name: list(map(normalize_whitespace, lines)) for name, lines in texts.items()}
    files = to_path_list(texts)
    names = _distinct(list(map(str, files)))
    return {
        name: list(map(normalize_whitespace, read_lines(expand_user_path(file))))
        for name, file in zip(names, files, strict=True)
    }


def _match_lengths(texts: list[tuple[str, list[str]]]) -> None:
    """Blank lines at the end of a text are dropped, as far as the shortest text allows."""
    first, count = texts[0][0], min(len(lines) for _, lines in texts)
    require(any(texts[0][1]), f"{first} is empty")
    shortest = next(name for name, lines in texts if len(lines) == count)
    for name, lines in texts:
        if any(lines[count:]):
            raise InputError(f"{name} has {len(lines)} lines but {shortest} has {count}; they must match")
    while not any(lines[count - 1] for _, lines in texts):
        count -= 1
    for _, lines in texts:
        del lines[count:]


def _translate(path: Name, sources: list[str], languages: tuple[str, str], device: str) -> System:
    translator = Translator(path, device=device)
    require_direction(path, translator.languages, languages)
    if translator.info.export:
        return System(translator.translate(sources))

    from longtail.models.inspection import ModelInspector

    return System(
        translator.translate(sources), ModelInspector(translator.model_directory, device).get_word_probabilities
    )
