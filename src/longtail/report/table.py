"""Plain-text tables, which look the same on a terminal, in a log and in an e-mail."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

SOURCE_COPY_LABEL = "copy of source"
Results = dict[str, Any]


def format_table(rows: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    """Return `rows` as aligned lines. The first `text_columns` are left-aligned, and the others right-aligned."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = [
            cell.ljust(widths[index]) if index < text_columns else cell.rjust(widths[index])
            for index, cell in enumerate(row)
        ]
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)


def format_number(value: float | None, digits: int = 1) -> str:
    """Return `value` with thousands separators and `digits` decimals, or a dash for None."""
    return "–" if value is None else f"{value:,.{digits}f}"


def format_p_value(value: float | None) -> str:
    """Return the p-value `value` with three decimals, or a dash for None."""
    return "<0.001" if value is not None and value < 0.001 else format_number(value, 3)


def describe_tokenized(languages: list[str]) -> str:
    """Return the warning that the training text of `languages` is pre-tokenized."""
    return (
        f"The {' and '.join(languages)} text is tokenized already. Models read and write it so, and their BLEU cannot"
        " be compared with BLEU on plain text."
    )


def format_cleaning_table(counts: Results) -> str:
    """Return the table of a corpus's `counts`: pairs read, dropped by reason, and kept."""
    dropped = {f"dropped: {reason.replace('_', ' ')}": count for reason, count in counts["dropped"].items()}
    rows = {"read": counts["read"], **dropped, "kept": counts["kept"]}
    return format_table([[name, f"{count:,}", f"{count / counts['read']:.1%}"] for name, count in rows.items()])


def collect_notes(report: Results) -> list[str]:
    """Return the caveats on the scores in the `report` of a run or a study, and the outcome of its export."""
    overlaps = (
        f"{test['overlap']:,} sentences of {test['name']} are in the training data, which flatters the scores."
        for test in report.get("tests") or report["sets"]
        if test.get("overlap")
    )
    messages = list(dict.fromkeys(overlaps))
    if report.get("tokenized"):
        messages.append(describe_tokenized(report["tokenized"]))
    for role in ("teacher", "student"):
        is_still_rising = report.get("training", {}).get(role, {}).get("still_rising")
        if is_still_rising and role not in report["supplied"]:
            flag = "--teacher-steps" if role == "teacher" and "student" in report["models"] else "--steps"
            messages.append(f"The {role}'s validation BLEU was still rising at the end; more {flag} should help.")
    if report.get("export"):
        messages.append(format_export_summary(report["export"]))
    elif "export" in report:
        messages.append("The student could not be exported here; `longtail export` does that.")
    return messages


def get_scored_systems(test: Results) -> dict[str, Results]:
    """Return the results of the systems of `test` by name, followed by those of the export, if there is one."""
    systems: dict[str, Results] = test["systems"]
    return systems | {"export": test["export"]} if "export" in test else systems


def _count_missed_numbers(system: Results) -> int | None:
    numbers = system.get("numbers")
    return numbers["changed"] + numbers["lost"] if numbers else None


_SYSTEM_COLUMNS: dict[str, Callable[[Results], str]] = {
    "BLEU": lambda system: format_number(system["bleu"]),
    "tokenized BLEU": lambda system: format_number(system.get("tokenized_bleu")),
    "chrF": lambda system: format_number(system["chrf"]),
    "ALF": lambda system: format_number(system.get("alf")),
    "rare %": lambda system: format_number(system.get("rare_share")),
    "invented": lambda system: format_number(system.get("invented_words"), 0),
    "numbers missed": lambda system: format_number(_count_missed_numbers(system), 0),
    "sign test p": lambda system: format_p_value(system.get("sign_test_p")),
    "sentences/s": lambda system: format_number(system.get("sentences_per_second"), 0),
}


def format_systems_table(test: Results, systems: Mapping[str, Results]) -> str:
    """Return the table of `systems` on `test`, with a row for copying the source. Empty columns are omitted."""
    rows = list(systems.items())
    if "source_copy" in test:
        rows.append((SOURCE_COPY_LABEL, test["source_copy"]))
    columns = [[f"{test['name']} ({test['sentences']:,} sentences)", *(name for name, _ in rows)]]
    for title, format_cell in _SYSTEM_COLUMNS.items():
        cells = [format_cell(system) for _, system in rows]
        if set(cells) != {format_number(None)}:
            columns.append([title, *cells])
    lines = [format_table(list(zip(*columns, strict=True)))]
    if "buckets" in test:
        type_count = test["buckets"]["low"]["types"]
        rare_percent = format_number(test["reference"]["rare_share"])
        lines.append(f"ALF is over {type_count:,} words. Rare words are {rare_percent}% of the reference.")
    return "\n".join([*lines, *format_bleu_signatures([test])])


def format_bleu_signatures(tests: Sequence[Results]) -> list[str]:
    """Return one line for each BLEU variant that `tests` report, with its distinct sacreBLEU signatures."""
    lines = []
    for label, key in (("BLEU", "bleu_signature"), ("Tokenized BLEU", "tokenized_bleu_signature")):
        if signatures := dict.fromkeys(test[key] for test in tests if key in test):
            lines.append(f"{label}: {' and '.join(signatures)}")
    return lines


def format_export_summary(export: Results) -> str:
    """Return the directory, engine, precision and validation scores of `export`, as a short paragraph."""
    summary = f"Exported to {export['folder']}, for {export['engine']} in {export['precision']}."
    if valid := export["valid"]:
        summary += " On validation data it scores {bleu:.1f} BLEU, and the original {original_bleu:.1f}.".format(
            **valid
        )
    return summary


def format_run_results(report: Results) -> str:
    """Return what a run prints of its `report`: a table for each test set, the verdict and the notes."""
    tables = [format_systems_table(test, get_scored_systems(test)) for test in report["tests"]]
    return "\n\n".join([*tables, report["verdict"], *collect_notes(report)])


_LINK_COLUMNS = {
    "recall": "recall",
    "proxy_precision": "proxy precision",
    "proxy_f1": "proxy F1",
    "precision": "judged precision",
    "f1": "F1",
}


def format_corpora_table(corpora: Results) -> str:
    """Return the table of a link analysis. `corpora` maps each corpus name to its scores."""
    entries = [
        (name, side, corpus[direction])
        for side, direction in (("source", "source_to_target"), ("target", "target_to_source"))
        for name, corpus in corpora.items()
    ]
    keys = [key for key in _LINK_COLUMNS if any(key in link_scores for _, _, link_scores in entries)]
    rows = [["corpus", "links of rare", *(_LINK_COLUMNS[key] for key in keys), "complexity"]]
    for name, side, link_scores in entries:
        cells = [format_number(link_scores.get(key)) for key in keys]
        rows.append([name, f"{side} words", *cells, format_number(corpora[name]["complexity"], 2)])
    _, _, first_scores = entries[0]
    return f"{format_table(rows, text_columns=2)}\nThe proxy is confirmation by the {first_scores['proxy']}."
