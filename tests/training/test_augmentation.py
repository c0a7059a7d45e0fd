import random
import re
from collections import Counter, defaultdict
from dataclasses import replace

import pytest
from toy import LANGUAGES, align_corpus, read_pairs, write_pairs

from longtail.commands.synthetic import SyntheticPair
from longtail.corpus.profiling import learn_profiles
from longtail.protection.lexicon import Lexicon
from longtail.protection.processor import TextProcessor
from longtail.text.noise import add_typos
from longtail.text.vocabulary import SLOTS
from longtail.training import aligned_pairs, augmentation
from longtail.training.augmentation import Partition, augment_corpus
from longtail.training.hints import extract_lexicon


def list_slots(line):
    return sorted(re.findall(f"[{SLOTS}]", line))


def augment(text_pairs, directory, has_hints=False, **options):
    corpus = write_pairs(directory / "train", text_pairs)
    profiles = learn_profiles(text_pairs, LANGUAGES, **options)
    choices = align_corpus(corpus)
    hints = Lexicon.seal(extract_lexicon(corpus, len(text_pairs), profiles, choices)) if has_hints else None
    partitions = defaultdict(list)
    for partition, pair in augment_corpus(
        corpus, TextProcessor.create(LANGUAGES, replace(profiles[0], hints=hints)), choices
    ):
        partitions[partition].append(pair)
    return partitions


def test_slots_stand_for_the_same_thing_on_both_sides(corpus, tmp_path):
    real = [("bi 1,000 Quorvath %s 7.", "%s 1.000 Quorvath ca sieben."), ("bi 12.", "ca 120.")]
    original = real + read_pairs(corpus / "train")
    partitions = augment(original, tmp_path, is_verbatim=True)
    assert partitions.keys() == {Partition.MAIN}
    masked = partitions[Partition.MAIN]
    assert len(masked) == len(original)
    assert all(list_slots(source) == list_slots(target) for source, target in masked)

    source, target = (line.split() for line in masked[0])
    assert source[4] == "7."
    assert target[:3] == [source[3], source[1], source[2]]
    assert masked[1][0].count("12") == masked[1][1].count("120") == 1

    changed = [(old, new) for old, new in zip(original[2:], masked[2:], strict=True) if old != new]
    assert len(changed) / len(original) == pytest.approx(0.35, abs=0.06)  # the ratio for a small corpus
    assert set("".join(source for _, (source, _) in changed)) >= set(SLOTS)
    hidden = Counter()  # the toy languages translate word for word, so a hidden word has one translation
    for old, new in changed:
        lost = [set(re.findall(r"\w+", a)) - set(re.findall(r"\w+", b)) for a, b in zip(old, new, strict=True)]
        if len(lost[0]) == len(lost[1]) == 1:
            hidden[min(lost[0]), min(lost[1])[:4]] += 1
    assert len(hidden) > 5
    assert len({word for word, _ in hidden}) == len(hidden)


def test_quotes_and_quantities_match_across_conventions(tmp_path):
    original = [('bi "da" 1.5 km fo.', "ca 1,5km „we“ ku.")] * 3
    for source, target in augment(original, tmp_path, is_verbatim=True)[Partition.MAIN]:
        assert list_slots(source) == list_slots(target)
        assert not re.search('["„“\\d]|km', source + target)


def test_phrases_are_translations_and_noise_keeps_its_target(tmp_path):
    original = SyntheticPair(nouns=100, seed=1).pairs(1500)
    partitions = augment(original, tmp_path, has_slots=False)
    cooccurring = {(a, b) for source, target in original for a in source[:-1].split() for b in target[:-1].split()}
    phrases = [[line.rstrip(".").split() for line in pair] for pair in partitions[Partition.PHRASES]]
    assert all(len(source) == len(target) for source, target in phrases)  # the toy languages translate word for word
    words = {(source[0], target[0]) for source, target in phrases if len(source) == 1}
    assert len(words) > 10
    assert words <= cooccurring
    assert len({(source, target[:4]) for source, target in words}) == len({source for source, _ in words})

    sources, targets = map(set, zip(*original, strict=True))
    assert partitions[Partition.NOISE]
    assert all(target in targets and (source, target) not in original for source, target in partitions[Partition.NOISE])
    assert {source for source, _ in partitions[Partition.NOISE]} - sources - targets

    endings = Counter((source[-1], target[-1]) for source, target in partitions[Partition.MAIN])
    assert all(source == target or (source + target).isalpha() for source, target in endings)
    assert endings.keys() >= {(mark, mark) for mark in ".!?:"}


def test_every_block_of_a_large_corpus_is_augmented_at_the_same_rates(tmp_path, monkeypatch):
    original = SyntheticPair(nouns=300, seed=1).pairs(2400)

    def measure_ratios(block_pairs):
        monkeypatch.setattr(aligned_pairs, "BLOCK_PAIRS", block_pairs)
        partitions = augment(original, tmp_path, has_hints=True)
        main = [source for source, _ in partitions[Partition.MAIN]]
        return {
            "slots": sum(bool(list_slots(source)) for source in main) / len(main),
            "hints": sum(bool(re.search("[chjkvwz]", source)) for source in main) / len(main),  # the target's letters
            "no final mark": sum(source[-1] not in ".!?:" for source in main) / len(main),
            "phrases": len(partitions[Partition.PHRASES]) / len(main),
        }

    whole, in_blocks = measure_ratios(2400), measure_ratios(800)
    assert min(whole.values()) > 0.1
    assert whole["no final mark"] == pytest.approx(augmentation.NO_FINAL_MARK_RATIO, abs=0.03)
    assert in_blocks == pytest.approx(whole, rel=0.15)


def test_typos_change_the_requested_ratio_of_words():
    words = ("a quick brown fox jumps over the lazy dog " * 300).split()
    noisy_words = add_typos(" ".join(words), 0.1, random.Random(1)).split()
    assert sum(map(str.__ne__, words, noisy_words, strict=True)) / len(words) == pytest.approx(0.1, abs=0.02)
