"""Link analysis: how well a corpus aligns its rare words, and how many translations it has for each word."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from longtail.alignment.aligner import Aligner
from longtail.corpus.units import Pair
from longtail.evaluation.training_statistics import WordCounts, compute_rare_limit
from longtail.text.words import is_word, split_pairs, split_words

DIRECTIONS = ("source_to_target", "target_to_source")  # indexed by side: 0 for the source, 1 for the target
Dictionary = set[tuple[str, str]]  # source phrase, target phrase
Judgements = Mapping[tuple[str, str], Sequence[bool]]  # by corpus name and direction


@dataclass(frozen=True)
class RareLink:
    """An alignment link from a rare word."""

    line_index: int  # into `CorpusLinks.pairs`
    word: str
    translation: str
    is_confirmed: bool  # by the opposite alignment direction


class CorpusLinks:
    """The alignment of `pairs`, trained on them alone. `counts`, of the authentic corpus, define the rare words."""

    def __init__(self, pairs: Sequence[Pair], counts: WordCounts) -> None:
        self.pairs = pairs
        self._rare_token_counts = [0, 0]
        self._links: tuple[list[RareLink], list[RareLink]] = [], []
        self._translation_counts: dict[str, Counter[str]] = defaultdict(Counter)
        rare_limits = [compute_rare_limit(side_counts) for side_counts in counts]
        aligner = Aligner()
        alignment = aligner.align(aligner.train_on_pairs(split_pairs(pairs)))
        for line_index, (words, best_indices) in enumerate(
            zip(split_pairs(pairs), alignment.iter_best_indices(), strict=True)
        ):
            for side, other_side in ((0, 1), (1, 0)):
                for index, (word, linked_index) in enumerate(zip(words[side], best_indices[side], strict=True)):
                    is_rare = 0 < counts[side].get(word, 0) <= rare_limits[side]
                    self._rare_token_counts[side] += is_rare
                    if linked_index < 0:
                        continue
                    translation = words[other_side][linked_index]
                    if is_rare:
                        is_confirmed = best_indices[other_side][linked_index] == index
                        self._links[side].append(RareLink(line_index, word, translation, is_confirmed))
                    if side == 0 and is_word(word):
                        self._translation_counts[word][translation] += 1

    def compute_complexity(self) -> float | None:
        """Return the mean entropy, in nats, of a linked source word's translations (Zhou et al. 2020), if any."""
        entropies = [_compute_entropy(list(counts.values())) for counts in self._translation_counts.values()]
        return round(sum(entropies) / len(entropies), 3) if entropies else None

    def score_links(self, side: int, dictionary: Dictionary | None, judgements: Sequence[bool]) -> dict[str, Any]:
        """Return the recall and precision of the links from the rare words of `side`.

        True precision needs human `judgements`. The "proxy_" keys use `dictionary`, or else the opposite direction.
        """
        links, rare_token_count = self._links[side], self._rare_token_counts[side]
        recall = len(links) / rare_token_count if rare_token_count else None
        if dictionary is None:
            proxy, proxy_labels = "opposite direction", [link.is_confirmed for link in links]
        else:
            proxy, proxy_labels = "dictionary", list(self._check_links(side, dictionary))
        scores = {"rare_words": rare_token_count, "links": len(links), "recall": _to_percent(recall), "proxy": proxy}
        scores |= {f"proxy_{key}": value for key, value in _compute_precision(proxy_labels, recall).items()}
        return scores | (_compute_precision(judgements, recall) if judgements else {})

    def sample_links(self, side: int, count: int, rng: random.Random) -> list[RareLink]:
        """Return up to `count` links from the rare words of `side`, drawn with `rng`."""
        return rng.sample(self._links[side], min(count, len(self._links[side])))

    def _check_links(self, side: int, dictionary: Dictionary) -> Iterator[bool]:
        """Yield whether `dictionary` confirms each link whose word is in an entry that occurs in its sentence."""
        entries_by_word = defaultdict(list)
        for entry in dictionary:
            words = split_words(entry[side])
            translation_words = set(split_words(entry[1 - side]))
            for word in set(words):
                entries_by_word[word].append((f" {' '.join(words)} ", translation_words))
        for link in self._links[side]:
            sentence = f" {' '.join(split_words(self.pairs[link.line_index][side]))} "
            translations = [translation for phrase, translation in entries_by_word[link.word] if phrase in sentence]
            if translations:
                yield any(link.translation in translation for translation in translations)


def summarise_corpora(
    corpora: Mapping[str, CorpusLinks], dictionary: Dictionary | None = None, judgements: Judgements | None = None
) -> dict[str, Any]:
    """Return the size, complexity and link scores of each of `corpora`. `score_links` explains the other arguments."""
    summaries: dict[str, Any] = {}
    for name, links in corpora.items():
        summaries[name] = {"pairs": len(links.pairs), "complexity": links.compute_complexity()}
        for side, direction in enumerate(DIRECTIONS):
            labels = (judgements or {}).get((name, direction), ())
            summaries[name][direction] = links.score_links(side, dictionary, labels)
    return summaries


def _compute_entropy(counts: list[int]) -> float:
    total = sum(counts)
    return sum(count * math.log(total / count) for count in counts) / total


def _compute_precision(labels: Sequence[bool], recall: float | None) -> dict[str, Any]:
    if not labels or not recall:
        return {"precision": None, "f1": None, "checked": len(labels)}
    precision = sum(labels) / len(labels)
    f1 = 2 * precision * recall / (precision + recall)
    return {"precision": _to_percent(precision), "f1": _to_percent(f1), "checked": len(labels)}


def _to_percent(ratio: float | None) -> float | None:
    return None if ratio is None else round(100 * ratio, 2)
