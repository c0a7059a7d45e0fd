"""One self-contained HTML page, from the content of `report.json` or of a study's JSON."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from longtail.report import plots, study
from longtail.report.table import (
    SOURCE_COPY_LABEL,
    collect_notes,
    format_bleu_signatures,
    format_number,
    format_p_value,
    get_scored_systems,
)
from longtail.text.lines import open_output_file
from longtail.text.words import find_word_spans


def write_page(path: Path, report: dict[str, Any], template: str = "page.html") -> None:
    """Render `report` to `path`. `template` is "page.html" for a run or `score`, and "study.html" for a study."""
    environment = Environment(
        loader=PackageLoader("longtail.report", "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {
        "format_number": format_number,
        "format_p_value": format_p_value,
        "split_at_word": _split_at_word,
        "format_label": lambda key: key.replace("_", " "),
    }
    page = environment.get_template(template).render(
        report=report,
        plots=plots,
        study=study,
        collect_notes=collect_notes,
        get_scored_systems=get_scored_systems,
        format_bleu_signatures=format_bleu_signatures,
        SOURCE_COPY_LABEL=SOURCE_COPY_LABEL,
    )
    with open_output_file(path) as stream:
        stream.write(page)


def _split_at_word(line: str, word: str) -> list[tuple[str, bool]]:
    """Return the segments of `line`, each with whether it is an occurrence of the lower-case `word`."""
    segments, offset = [], 0
    for start, end in find_word_spans(line):
        if line[start:end].lower() == word:
            segments += [(line[offset:start], False), (line[start:end], True)]
            offset = end
    return [*segments, (line[offset:], False)]
