"""The corpora, vocabulary and validation pairs of a training."""

from dataclasses import dataclass, replace
from functools import cached_property

from longtail.corpus.files import sample_evenly
from longtail.corpus.tokens import TokenPairs
from longtail.corpus.units import Pair
from longtail.decoding.arrays import Ids, Scores
from longtail.inference.text import fit_length_ratio
from longtail.protection.lexicon import Lexicon
from longtail.protection.processor import TextProcessor
from longtail.protection.profile import TextProfile
from longtail.text.vocabulary import Vocabulary
from longtail.training.recipes import SWAPPED_PREFIX, Stage


@dataclass(frozen=True)
class Direction:
    """One translation direction of the raw corpus. Validation always uses raw text, whatever a stage trains on."""

    languages: tuple[str, str]
    raw: TokenPairs
    valid: list[Pair]
    profiles: tuple[TextProfile, TextProfile]  # of the source and of the target

    def swapped(self) -> Direction:
        """Return the opposite direction."""
        return Direction(
            self.languages[::-1], self.raw.swapped(), [pair[::-1] for pair in self.valid], self.profiles[::-1]
        )

    @cached_property
    def processor(self) -> TextProcessor:
        return TextProcessor.create(self.languages, self.profiles[0])

    @cached_property
    def length_ratio(self) -> float:
        return fit_length_ratio(*self.raw.sample_lengths())

    def sample(self, count: int) -> list[Pair]:
        """Return up to `count` evenly spaced validation pairs."""
        return sample_evenly(self.valid, count)


@dataclass(frozen=True)
class TrainingData:
    vocabulary: Vocabulary
    forward: Direction
    named_corpora: dict[str, TokenPairs]  # `raw` and the swapped corpora are derived unless they are listed
    prior: tuple[Ids, Scores] | None = None  # `token_ids` and `probabilities` of a `PriorTable`

    @cached_property
    def _reverse(self) -> Direction:
        return self.forward.swapped()

    def with_base_profile(self, base_profile: TextProfile, is_reverse: bool) -> TrainingData:
        """Return this data with a fine-tuned model's `base_profile` merged into the profile of its source language.

        That is the corpus's target language if `is_reverse`.
        """
        source, target = self.forward.profiles
        profiles = (source, base_profile.extend(target)) if is_reverse else (base_profile.extend(source), target)
        return replace(self, forward=replace(self.forward, profiles=profiles))

    def with_hints(self, hints: Lexicon | None) -> TrainingData:
        """Return this data with `hints` as the lexicon of the forward source profile."""
        source, target = self.forward.profiles
        return replace(self, forward=replace(self.forward, profiles=(replace(source, hints=hints), target)))

    def get_corpora(self, stage: Stage) -> list[TokenPairs]:
        """Return the pairs that `stage` trains on, including those added by augmentation."""
        named = {"raw": self.forward.raw, **self.named_corpora}
        named = {SWAPPED_PREFIX + name: pairs.swapped() for name, pairs in named.items()} | named
        return [pairs for name in stage.corpora for pairs in named[name].list_partitions()]

    def get_directions(self, stage: Stage) -> list[Direction]:
        """Return the one or two directions that `stage` trains, forward first."""
        swap_flags = sorted({name.startswith(SWAPPED_PREFIX) for name in stage.corpora})
        return [self._reverse if is_swapped else self.forward for is_swapped in swap_flags]
