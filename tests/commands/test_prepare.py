import csv
import json
import random

import pytest
from formats import WRITERS, delimited, save
from toy import build_quick_config, read_pairs, read_weights, run_cli, snapshot_files, write_pairs

import longtail
from longtail import InputError
from longtail.report.table import collect_notes

GOOD = [(f"The house number {n} is red.", f"Das Haus Nummer {n} ist rot.") for n in range(20)]


def prepare(train, out, src="en", tgt="de", **more):
    return longtail.prepare(src=src, tgt=tgt, train=train, out=out, **more)


def test_several_files_are_cleaned_as_one_and_the_dropped_are_listed(tmp_path):
    table = save(tmp_path, {"b.csv": delimited([("de", "en"), GOOD[0][::-1], ("", "=1+1"), ("Speichern", "Save")])})
    flags = ["--src=en", "--tgt=de", "--train", save(tmp_path, WRITERS["tmx"](GOOD)), "--train", table]
    result = run_cli("prepare", *flags, "--out", tmp_path / "out", "--json")
    assert json.loads(result.stdout) == {"read": 23, "kept": 21, "dropped": {"untranslated": 1, "duplicate": 1}}
    assert (tmp_path / "out/train.de").read_text().splitlines() == [*(target for _, target in GOOD), "Speichern"]
    assert list(csv.reader((tmp_path / "out/dropped.tsv").read_text().splitlines(), delimiter="\t")) == [
        ["file", "line", "reason", "en", "de"],
        ["b.csv", "2", "duplicate", *GOOD[0]],
        ["b.csv", "3", "untranslated", "'=1+1", ""],
    ]
    assert "dropped: duplicate 1 4.3%" in " ".join(
        run_cli("prepare", *flags, "--out", tmp_path / "out").stdout.decode().split()
    )


def test_nothing_of_the_users_is_replaced_and_a_refusal_leaves_nothing(tmp_path):
    write_pairs(tmp_path / "train", GOOD, ("en", "de"))
    out = tmp_path / "out"
    assert prepare(tmp_path / "train", out, test=save(tmp_path, WRITERS["po"](GOOD[:2])))["kept"] == 18
    (out / "train.de").write_text("corrected by hand\n")
    before = snapshot_files(tmp_path)
    for train, folder, cause in (
        ("train", ".", "is an input"),
        ("train", "out", "in the way"),
        ("out/train", "new", "lines"),
    ):
        with pytest.raises(InputError, match=cause):
            prepare(tmp_path / train, tmp_path / folder)
    assert snapshot_files(tmp_path) == before
    assert not (tmp_path / "new").exists()


def test_escapes_go_and_tokenized_text_is_named(corpus, tmp_path):
    for part in ("train", "valid", "test"):
        own = [(x, f"l&apos;{y[:-1]} &amp;quot; &copy=1 .") for x, y in read_pairs(corpus / part)]
        write_pairs(tmp_path / part, own)
    report = longtail.train(build_quick_config(tmp_path, tmp_path / "run", steps=3, bit=False))
    first = (tmp_path / "run" / report["corpus_folder"] / "train.xb").read_text().splitlines()[0]
    assert first == f"l'{read_pairs(corpus / 'train')[0][1][:-1]} \" &copy=1 ."
    assert any("The xb text is tokenized" in note for note in collect_notes(report))
    assert "The xb text is tokenized" in (tmp_path / "run/report.html").read_text()


def test_swapped_scripts_are_refused(tmp_path):
    write_pairs(tmp_path / "train", [(f"The house {n}.", f"第{n}号房子。") for n in range(9)], ("zh", "en"))
    with pytest.raises(InputError, match="zh side is in Latin script and the en side in Han"):
        prepare(tmp_path / "train", tmp_path / "out", "zh", "en")
    write_pairs(tmp_path / "train", GOOD, ("de", "en"))
    with pytest.raises(InputError, match="de side reads as English"):
        prepare(tmp_path / "train", tmp_path / "out")


@pytest.mark.parametrize(("start", "end", "offset"), [(2000, 4000, 1), (1000, 4000, -2), (500, 650, 1), (0, 0, 1)])
def test_shifted_sides_are_refused_with_the_line_or_dropped_if_few(tmp_path, start, end, offset):
    rng = random.Random(1)
    sizes = [rng.randint(4, 30) for _ in range(4000)]
    targets = ["Wort " * round(size * rng.uniform(0.8, 1.25)) + str(n) for n, size in enumerate(sizes)]
    targets[start:end] = targets[start:end][-offset:] + targets[start:end][:-offset]
    write_pairs(
        tmp_path / "train", [("word " * size + "x", y) for size, y in zip(sizes, targets, strict=True)], ("en", "de")
    )
    if end - start < 200:
        dropped = prepare(tmp_path / "train", tmp_path / "out")["dropped"]
        assert dropped.get("misaligned", 0) == pytest.approx(end - start, rel=0.1)
        return
    with pytest.raises(InputError, match=f"de side moved {abs(offset)} {'up' if offset > 0 else 'down'}") as refusal:
        prepare(tmp_path / "train", tmp_path / "out")
    assert int(str(refusal.value).split()[3]) == pytest.approx(start, abs=10)


def test_every_command_takes_a_bilingual_file(corpus, finished, tmp_path):
    def table(name, rows):
        return save(tmp_path, {name: delimited([("xb", "xa"), *(pair[::-1] for pair in rows)]).encode("utf-16")})

    train = read_pairs(corpus / "train")
    files = {"train": [table("a.csv", train[:99]), table("b.csv", train[99:])], "encoding": "utf-16"}
    sets = {part: table(f"{part}.csv", read_pairs(corpus / part)) for part in ("valid", "test")}
    plain, tabled = (
        read_weights(tmp_path / out, longtail.train(build_quick_config(corpus, tmp_path / out, bit=False, **changes)))
        for out, changes in (("plain", {}), ("tabled", files | sets))
    )
    assert plain == tabled

    languages, lines = {"src": "xa", "tgt": "xb"}, {"ref": corpus / "test.xb", "source": corpus / "test.xa"}
    for function, more in ((longtail.score, lines | {"hyp": corpus / "valid.xb"}), (longtail.analyze, {})):
        assert function(**languages, **more, **files) == function(**languages, **more, train=corpus / "train")
    assert longtail.align(**languages, corpus=sets["test"], encoding="utf-16").pairs == read_pairs(corpus / "test")
    longtail.distill(finished[0], sets["test"], tmp_path / "distilled", encoding="utf-16")
    assert (tmp_path / "distilled/train.xa").read_bytes() == (corpus / "test.xa").read_bytes()
    assert longtail.export_model(finished[0], tmp_path / "export", valid=sets["test"], encoding="utf-16")["valid"]
