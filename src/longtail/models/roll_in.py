"""The Levenshtein Transformer's expert policy, and the training inputs that depend on the model's own predictions."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from longtail.decoding.arrays import BoolMask, Ids, count_tokens
from longtail.decoding.levenshtein import apply_edits
from longtail.models.batch import TensorGroup, get_flat_indices
from longtail.text.vocabulary import EOS, PAD, SPECIAL_TOKEN_COUNT

GAP_CLASSES = 256  # a gap is the number of placeholders to insert between two adjacent tokens


@dataclass(frozen=True, kw_only=True)
class EditBatch(TensorGroup):
    """The decoder input and the labels of the deletion head or of the gap head."""

    decoder_input: Tensor  # [B, T]
    positions: Tensor  # [N], into the flattened tokens [B * T] or gaps [B * (T - 1)]
    labels: Tensor  # [N]


@dataclass(frozen=True)
class RollIn:
    """Host arrays from which the deletion and insertion passes are collated, once the model has predicted."""

    target: Ids  # [B, T]
    placeholder_mask: BoolMask  # [B, T]: the positions that the model fills
    kept_mask: BoolMask  # [B, T]: the reference tokens that random deletion keeps
    uses_model_draft: BoolMask  # [B, 1]: whether insertion is learnt on the model's draft, not on those tokens
    emptied_mask: BoolMask  # [B, T]: all tokens of the rows on which insertion is learnt from an empty sentence

    def fill_placeholders(self, predicted_tokens: Ids) -> Ids:
        """Return the draft: `target` with `predicted_tokens` [N] at `placeholder_mask`."""
        draft = self.target.copy()  # on a CPU, autograd shares memory with the arrays of earlier passes
        draft[self.placeholder_mask] = predicted_tokens.clip(min=SPECIAL_TOKEN_COUNT)
        return draft

    def collate_deletion(self, draft: Ids) -> EditBatch:
        """Return the labels for each token of `draft`: 1 if the expert deletes it, else 0."""
        token_mask = self.target > EOS
        is_deleted = ~find_common_subsequence(draft, self.target)[0]
        return EditBatch(
            decoder_input=torch.from_numpy(draft),
            positions=get_flat_indices(token_mask),
            labels=torch.from_numpy(is_deleted[token_mask].astype(np.int64)),
        )

    def collate_insertion(self, draft: Ids, model_keeps: BoolMask) -> EditBatch:
        """Return the gap labels, given whether the deletion head keeps each token of `draft` (`model_keeps` [N])."""
        model_kept_mask = self.target != PAD
        model_kept_mask[self.target > EOS] = model_keeps
        kept_mask = np.where(self.uses_model_draft, model_kept_mask, self.kept_mask) & ~self.emptied_mask
        tokens = np.where(self.uses_model_draft, draft, self.target)
        return collate_gaps(apply_edits(tokens, kept_mask), self.target)


def collate_gaps(partial_target: Ids, target: Ids) -> EditBatch:
    """Return the gap sizes that extend `partial_target` to `target`.

    A gap next to a wrong token has no unique size, and gets no label.
    """
    is_correct, in_target = find_common_subsequence(partial_target, target)
    label_mask = is_correct[:, :-1] & is_correct[:, 1:]
    gap_sizes = np.pad(compute_gap_sizes(in_target), ((0, 0), (0, 1)))
    gap_indices = is_correct.cumsum(1)[:, :-1] - 1
    return EditBatch(
        decoder_input=torch.from_numpy(partial_target),
        positions=get_flat_indices(label_mask),
        labels=torch.from_numpy(np.take_along_axis(gap_sizes, gap_indices, 1)[label_mask]),
    )


def find_common_subsequence(current: Ids, reference: Ids) -> tuple[BoolMask, BoolMask]:
    """Return masks over `current` and `reference` of a longest common subsequence of each pair of rows.

    This is the expert policy: it deletes the other tokens of `current` and inserts the other tokens of `reference`.
    """
    rows = np.arange(len(current))
    matches = current[:, 1:, None] == reference[:, None, 1:]
    table = np.zeros((len(current), current.shape[1], reference.shape[1]), np.int16)
    for index in range(1, current.shape[1]):
        table[:, index, 1:] = np.maximum(table[:, index - 1, 1:], table[:, index - 1, :-1] + matches[:, index - 1])
        np.maximum.accumulate(table[:, index], axis=1, out=table[:, index])

    # Backtrace, preferring insertion to deletion to a match. BOS and EOS always match.
    in_current, in_reference = ((tokens != PAD) & (tokens <= EOS) for tokens in (current, reference))
    i, j = count_tokens(current), count_tokens(reference)
    while (remaining := table[rows, i, j]).any():
        is_insertion = table[rows, i, j - 1] == remaining
        is_deletion = ~is_insertion & (table[rows, i - 1, j] == remaining)
        is_active = remaining > 0
        is_match = is_active & ~is_insertion & ~is_deletion
        in_current[is_match, i[is_match]] = in_reference[is_match, j[is_match]] = True
        i, j = i - (is_active & ~is_insertion), j - (is_active & ~is_deletion)
    return in_current, in_reference


def compute_gap_sizes(kept_mask: BoolMask) -> Ids:
    """Return the number of positions between consecutive true entries of `kept_mask`; undefined past a row's last."""
    positions = np.broadcast_to(np.arange(kept_mask.shape[1]), kept_mask.shape)
    gap_sizes: Ids = (np.diff(apply_edits(positions, kept_mask)) - 1).clip(0, GAP_CLASSES - 1)
    return gap_sizes
