import csv
import math

import pytest
from toy import write_pairs

import longtail
from longtail import InputError
from longtail.text.lines import write_lines

# Every source word has one translation, except "s0", which has two. Each "r" word is seen once.
REAL = [
    (
        f"s{n % 7} s{7 + n % 5} r{n}" if n % 4 == 0 else f"s{n % 7} s{7 + n % 5}",
        f"t{n % 7}{'x' * (n % 14 == 0)} t{7 + n % 5}" + f" q{n}" * (n % 4 == 0),
    )
    for n in range(280)
]


@pytest.fixture
def analyze(tmp_path):
    write_pairs(tmp_path / "train", REAL)
    # A teacher that always makes the same choice, and leaves out the rare words.
    write_lines(tmp_path / "forward", [" ".join(target.replace("x", "").split()[:2]) for _, target in REAL])
    return lambda **more: longtail.analyze(src="xa", tgt="xb", train=tmp_path / "train", **more)


def test_complexity_and_recall(analyze, tmp_path):
    raw, forward = analyze(forward_data=tmp_path / "forward").values()
    assert raw["complexity"] == pytest.approx(math.log(2) / (12 + 70), abs=1e-3)
    assert forward["complexity"] == 0
    assert raw["source_to_target"]["rare_words"] == forward["source_to_target"]["rare_words"] == 70
    assert raw["source_to_target"]["recall"] == 100 > forward["source_to_target"]["recall"]
    assert forward["target_to_source"]["recall"] is None
    assert raw["source_to_target"]["proxy_precision"] == 100
    assert "precision" not in raw["source_to_target"]


def test_a_dictionary_stands_in_for_the_words_that_it_has(analyze, tmp_path):
    write_lines(tmp_path / "words.csv", ["My words", "", "XB;note;XA", "Q0;;R0", "other;;r4"])
    links = analyze(dictionary=tmp_path / "words.csv")["raw"]["source_to_target"]
    assert (links["proxy"], links["proxy_precision"], links["proxy_checked"]) == ("dictionary", 50, 2)


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_judgements_come_back_as_a_spreadsheet_saves_them(analyze, tmp_path, delimiter):
    analyze(sample=tmp_path / "links.csv", sample_size=5)
    header, *rows = csv.reader((tmp_path / "links.csv").read_text("utf-8-sig").splitlines())
    assert len(rows) == 10
    assert all(row[1] in row[3] + row[4] for row in rows)
    for row, verdict in zip(
        (row for row in rows if row[-1] == "source_to_target"), ["Yes", "y ", "NO", "1", ""], strict=True
    ):
        row[0] = verdict
    with open(tmp_path / "links.csv", "w", newline="") as stream:
        csv.writer(stream, delimiter=delimiter).writerows(
            [["Judged links"], [], [name.title() for name in header], [], *rows]
        )
    found = analyze(judgements=tmp_path / "links.csv")["raw"]
    assert [found["source_to_target"][key] for key in ("precision", "f1", "checked")] == [75, 85.71, 4]
    assert "precision" not in found["target_to_source"]
    with pytest.raises(InputError, match="may hold judgements"):
        analyze(sample=tmp_path / "links.csv")


def test_an_unclear_judgement_is_named(analyze, tmp_path):
    write_lines(tmp_path / "links.csv", ["correct,corpus,direction", "maybe,raw,source_to_target"])
    with pytest.raises(InputError, match="line 2: correct must be yes, no or blank"):
        analyze(judgements=tmp_path / "links.csv")


def test_text_that_looks_like_a_formula_stays_text(analyze, tmp_path):
    write_pairs(tmp_path / "train", [(f"=1+{source}", f"@{target}") for source, target in REAL])
    analyze(sample=tmp_path / "links.csv")
    cells = [cell for row in csv.reader((tmp_path / "links.csv").read_text("utf-8-sig").splitlines()) for cell in row]
    assert any(cell.startswith("'=1+") for cell in cells)
    assert not any(cell.startswith(("=", "@", "+")) for cell in cells)


def test_a_run_reports_what_the_command_gives(finished):
    assert list(finished[1]["corpus_analysis"]) == ["raw", "forward", "reverse"]
    assert longtail.analyze(finished[0]) == finished[1]["corpus_analysis"]


def test_quotes_in_a_tab_separated_dictionary_are_text_and_phrases_count_where_they_stand(analyze, tmp_path):
    write_lines(tmp_path / "words.tsv", ["xa\txb", 'r0\t"q0', "s11 r4\tother, q4", 's1 r8\tq8"'])
    links = analyze(dictionary=tmp_path / "words.tsv")["raw"]["source_to_target"]
    assert (links["proxy_precision"], links["proxy_checked"]) == (100, 2)
