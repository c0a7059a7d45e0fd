"""The tables of a study."""

from longtail.report.table import (
    SOURCE_COPY_LABEL,
    Results,
    collect_notes,
    format_bleu_signatures,
    format_corpora_table,
    format_number,
    format_p_value,
    format_table,
)

_COLUMNS = {  # JSON key: title, decimals
    "bleu": ("BLEU", 1),
    "tokenized_bleu": ("tokenized BLEU", 1),
    "chrf": ("chrF", 1),
    "high": ("High", 1),
    "medium": ("Medium", 1),
    "alf": ("ALF", 1),
    "rare_recall": ("rare recall", 1),
    "rare_share": ("rare %", 2),
    "invented_words": ("invented", 0),
    "sentences_per_second": ("sentences/s", 0),
}
LEGEND = "Means over seeds, ± their standard deviation. p is from a paired bootstrap over sentences and seeds."


def select_columns(test: Results) -> dict[str, tuple[str, int]]:
    """Return the title and the number of decimals of each measure that `test` has, by JSON key."""
    first_system = next(iter(test["systems"].values()))
    return {key: column for key, column in _COLUMNS.items() if key in first_system}


def format_mean(summary: Results, digits: int) -> str:
    """Return the mean in `summary` with `digits` decimals, and its standard deviation if there are several seeds."""
    mean = format_number(summary["mean"], digits)
    return mean if summary["deviation"] is None else f"{mean} ±{format_number(summary['deviation'], digits)}"


def format_test_title(test: Results, report: Results) -> str:
    """Return the name of `test`, with its direction and training size if those vary within `report`."""
    parts = [test["name"]]
    if any(other["source_language"] != report["source_language"] for other in report["sets"]):
        parts.append(f"{test['source_language']} to {test['target_language']}")
    if len({other["training_pairs"] for other in report["sets"]}) > 1:
        parts.append(f"from {test['training_pairs']:,} pairs")
    return ", ".join(parts)


def build_attention_rows(report: Results) -> list[list[str]]:
    """Return the header and the rows of the attention alignment scores in `report`."""
    rows = [["attention links", "read", "AER", "precision", "recall"]]
    for name, variants in report["attention"].items():
        for variant, scores in variants.items():
            rows.append([name, variant, *(format_mean(scores[key], 1) for key in ("aer", "precision", "recall"))])
    return rows


def format_study_results(report: Results) -> str:
    """Return what a study prints of its `report`: every table, the notes and the legend."""
    sections = [_format_test_table(test, report) for test in report["sets"]]
    if report.get("corpus_analysis"):
        sections.append(format_corpora_table(report["corpus_analysis"]))
    if report.get("attention"):
        sections.append(format_table(build_attention_rows(report), text_columns=2))
    legend = "\n".join([LEGEND, *format_bleu_signatures(report["sets"])])
    return "\n\n".join([*sections, *collect_notes(report), legend])


def _format_test_table(test: Results, report: Results) -> str:
    columns = select_columns(test)
    header = [f"{format_test_title(test, report)} ({test['sentences']:,} sentences)", "against", "seeds"]
    rows = [[*header, *(title for title, _ in columns.values()), "BLEU gain", "p", "ALF gain", "p"]]
    for name, system in test["systems"].items():
        baseline = "" if system["against"] == name else system["against"]
        means = [format_mean(system[key], digits) for key, (_, digits) in columns.items()]
        gains = [*_format_gain(system["bleu"]), *_format_gain(system["alf"])]
        rows.append([name, baseline, str(system["seeds"]), *means, *gains])
    copy_scores = [format_number(test["source_copy"].get(key), digits) for key, (_, digits) in columns.items()]
    rows.append([SOURCE_COPY_LABEL, "", "", *copy_scores, "", "", "", ""])
    return format_table(rows, text_columns=2)


def _format_gain(summary: Results) -> tuple[str, str]:
    return (f"{summary['difference']:+.1f}", format_p_value(summary["p"])) if "p" in summary else ("", "")
