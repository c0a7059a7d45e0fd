import zlib
from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from release import EXPECTED, extract_release

import longtail
from longtail.corpus.profiling import learn_profiles, remove_names
from longtail.protection.hints import format_hints, parse_hints
from longtail.protection.lexicon import Lexicon
from longtail.protection.processor import TextProcessor
from longtail.protection.profile import TextProfile

ENTRIES = {"bagpipe": ("Dudelsack", 2), "ice": ("Eis", 9), "ice rink": ("Eisbahn", 3), "风笛": ("pipes", 1)}


def apply_hints(line, hints, corpus_line="He won a bagpipe and bagpipes on the ice rink in Rome, we'll see 他吹风笛。"):
    profile = replace(learn_profiles([(corpus_line, "x")], ("en", "de"))[0], hints=hints)
    (sentence,) = TextProcessor.create(("en", "de"), profile).preprocess(line)
    return sentence.text


def test_the_longest_whole_entry_is_replaced_by_its_translation():
    hints = Lexicon.seal(ENTRIES)
    assert (
        apply_hints("a BAGPIPE, ice and bagpipes on the ice rink", hints)
        == "a Dudelsack, Eis and bagpipes on the Eisbahn"
    )
    assert apply_hints("他吹风笛。", hints) == "他吹 pipes。"
    assert apply_hints("ice rink bagpipe", hints.limit_frequency(2)) == "ice rink Dudelsack"
    assert apply_hints("Odd İ odd", Lexicon.seal({"odd": ("seltsam", 1)}), "Odd İ odd") == "Seltsam İ seltsam"


def test_contractions_and_words_that_serve_as_names_get_no_hint():
    hints = Lexicon.seal(dict.fromkeys(("won", "ll", "amber", "owl", "rome"), ("X", 1)))
    corpus_line = "He won the amber owl's cup in Rome, we'll see it, won't we."
    line = "He won't see Amber in Rome, we'll see the amber owl's cup."
    assert apply_hints(line, hints, corpus_line) == "He won't see Amber in X, we'll see the X X's cup."


@given(st.text(st.sampled_from([*"ab İß好ー\u0301-.", "\ufde0"])))
def test_other_text_has_no_match_and_entries_are_stored_whole(text):
    assert not list(Lexicon.seal(ENTRIES).find(text))
    entries = {f"a{text}": (f"b{text}", 3)}
    assert parse_hints(format_hints(entries)) == entries
    assert Lexicon.from_arrays(Lexicon.seal(entries).to_arrays("x"), "x").look_up(f"a{text}") == (f"b{text}", 3)


def test_a_stored_profile_reveals_no_rare_word_and_has_no_name(tmp_path):
    rare_pair = "The bagpipe of Quorvath is XK47b.", "Der Dudelsack von Quorvath ist XK47b."
    profile = learn_profiles([("The dog runs.", "Der Hund rennt.")] * 30 + [rare_pair] * 12, ("en", "de"))[0]
    replace(profile, hints=Lexicon.seal(ENTRIES)).save(tmp_path)
    data, loaded = (tmp_path / "known.npz").read_bytes().lower(), TextProfile.load(tmp_path)
    assert b"dog" in data
    for word in (b"bagpipe", b"dudelsack", b"quorvath", b"xk47b"):
        assert word not in data
        assert zlib.crc32(word).to_bytes(4, "little").lower() not in data
    assert loaded.hints.look_up("bagpipe") == ("Dudelsack", 2)
    assert [word in loaded.words for word in ("bagpipe", "Quorvath", "XK47b")] == [True, False, False]
    assert remove_names(rare_pair[0] + " 123456", loaded).split() == ["The", "bagpipe", "of", "is", "."]


def test_exporting_a_released_model_seals_its_hints(tmp_path):
    model = extract_release(tmp_path) / EXPECTED["students"]["ctc"]["model"]
    entries = parse_hints(np.load(model / "known.npz")["hints"].tobytes().decode())
    longtail.export_model(model, tmp_path / "export", precision="fp32", device="cpu")
    data, hints = (tmp_path / "export" / "known.npz").read_bytes(), TextProfile.load(tmp_path / "export").hints
    assert len(entries) > 5
    assert not [target for target, _ in entries.values() if target.encode() in data]
    assert {source: hints.look_up(source) for source in entries} == entries
