"""The lexical shortlist: the candidate tokens of a sentence, to which an export restricts its output layer."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from longtail.decoding.arrays import Ids
from longtail.text.vocabulary import PAD

SHORTLIST_FILE = "candidates.npz"


@dataclass(frozen=True)
class LexicalShortlist:
    """Candidate target tokens for each source token, and those that every sentence gets."""

    table: Ids  # [source token, candidate]
    common: Ids  # [candidate]

    @classmethod
    def load(cls, directory: Path) -> LexicalShortlist:
        """Return the shortlist that is stored in `directory`."""
        with np.load(directory / SHORTLIST_FILE, allow_pickle=False) as arrays:
            return cls(arrays["table"], arrays["common"])

    def save(self, directory: Path) -> None:
        """Store the shortlist in `directory`, in the smallest integer type that holds every token id."""
        dtype = np.min_scalar_type(len(self.table))
        np.savez(directory / SHORTLIST_FILE, table=self.table.astype(dtype), common=self.common.astype(dtype))

    def get_candidates(self, source: Ids) -> Ids:
        """Return [sentence, candidate]: the distinct candidates of each row of `source`, sorted and left-padded.

        A row's candidates do not depend on the other rows of the batch.
        """
        lexical = self.table.take(source, 0).reshape(len(source), -1)
        lexical_count = lexical.shape[1]
        candidates = np.empty((len(source), lexical_count + len(self.common)), np.int32)
        candidates[:, :lexical_count] = lexical
        candidates[:, lexical_count:] = self.common
        candidates.sort()
        is_duplicate = candidates[:, 1:] == candidates[:, :-1]
        np.putmask(candidates[:, 1:], is_duplicate, PAD)
        candidates.sort()  # PAD is 0, so it moves to the front
        first_used_column = candidates.any(0).argmax()
        return candidates[:, first_used_column:].astype(np.int64)
