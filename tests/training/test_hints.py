import random
from dataclasses import replace

import pytest
from toy import LANGUAGES, align_corpus, build_quick_config, read_pairs, write_pairs

import longtail
from longtail.commands.synthetic import write_corpus
from longtail.corpus.profiling import learn_profiles
from longtail.protection.lexicon import Lexicon
from longtail.protection.profile import TextProfile
from longtail.training.aligned_pairs import AlignedPair
from longtail.training.hints import extract_lexicon, merge_hints, sample_training_hints

HINTS = Lexicon.seal({"bagpipe": ("Dudelsack", 2), "ice": ("Eis", 9), "ice rink": ("Eisbahn", 3), "风笛": ("pipes", 1)})


def test_training_gets_the_entrys_form_only_where_the_target_has_that_word():
    def sample(target):
        pair = AlignedPair(("a bagpipe", target), ([0, 1], [0, 1]))
        return [span.text for span in sample_training_hints(pair, HINTS, random.Random(1))]

    assert sample("des Dudelsacks") == sample("ein Riesendudelsack") == ["Dudelsack"]
    assert sample("eine Sackpfeife") == ["Sackpfeife"]


def test_an_adapted_model_gets_no_hint_for_a_word_that_it_knows_well():
    earlier = replace(learn_profiles([("the ice rink bagpipe", "x")], ("en", "de"))[0], hints=HINTS)
    entries = {"the": ("die", 3), "ice": ("Glace", 2), "virus": ("Virus", 1)}
    merged = merge_hints(earlier, entries, ["The ice virus", "the bagpipe"])
    expected = {"ice": ("Glace", 2), "ice rink": ("Eisbahn", 3), "virus": ("Virus", 1), "风笛": ("pipes", 1)}
    assert {source: merged.look_up(source) for source in expected} == expected
    assert len(merged.entries) == len(expected)


@pytest.fixture(scope="module")
def tail(tmp_path_factory):
    """A corpus in which most nouns are rare."""
    folder = tmp_path_factory.mktemp("tail")
    write_corpus(folder, {"train": 3000, "valid": 100, "test": 200}, nouns=1100)
    return folder


def test_hints_are_the_true_translations_of_rare_words(tail, tmp_path):
    train = read_pairs(tail / "train")
    corpus = write_pairs(tmp_path / "train", train)
    entries = extract_lexicon(corpus, len(train), learn_profiles(train, LANGUAGES), align_corpus(corpus))
    hints = Lexicon.seal(entries)
    found = [(span.text, target) for source, target in read_pairs(tail / "test") for span, _ in hints.find(source)]
    assert len(found) > 150
    assert sum(hint[:4] in target for hint, target in found) > 0.9 * len(found)
    assert max(count for _, count in entries.values()) <= 50


def test_the_default_student_keeps_rare_words_that_its_teacher_and_baseline_lose(tail, tmp_path):
    out = tmp_path / "run"
    asked = {"distill_beam": 1, "teacher_steps": 250, "steps": 250}
    report = longtail.run(build_quick_config(tail, out, baseline=True, **asked))
    systems = report["tests"][0]["systems"]
    for measure in ("alf", "rare_recall"):
        assert systems["student"][measure] > 15 + max(systems[role][measure] for role in ("teacher", "baseline"))
    # Compare lines, not BLEU: one repetition loop that int8 rounding flips moves BLEU by a point on 200 sentences.
    sources = [source for source, _ in read_pairs(tail / "test")]
    original, exported = (
        longtail.Translator(out / directory).translate(sources)
        for directory in (report["models"]["student"], report["export"]["folder"])
    )
    assert sum(map(str.__eq__, original, exported, strict=True)) >= 0.9 * len(sources)
    assert TextProfile.load(out / report["models"]["baseline"]).hints is None

    write_pairs(tmp_path / "new", read_pairs(tail / "train")[:60])
    asked = {"train": tmp_path / "new", "init": out / report["models"]["student"], "preset": None, "steps": 5}
    with pytest.raises(longtail.InputError, match="reads hints"):
        longtail.run(build_quick_config(tail, tmp_path / "adapted", hints=False, **asked))
    adapted = longtail.train(build_quick_config(tail, tmp_path / "adapted", **asked))
    before, after = (
        TextProfile.load(model).hints.entries
        for model in (asked["init"], tmp_path / "adapted" / adapted["models"]["teacher"])
    )
    assert len(before.keys() & after.keys()) > 0.3 * len(before)
