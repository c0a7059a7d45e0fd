"""The Levenshtein Transformer's search (Gu et al. 2019), and the edits that it shares with training."""

from typing import Any, Protocol

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from longtail.decoding.arrays import BoolMask, Hypothesis, Ids, NonAutoregressiveNetwork, Scores, count_tokens
from longtail.decoding.families import ModelFamily
from longtail.errors import require_range
from longtail.text.vocabulary import BOS, EOS, MASK, PAD


class Options(Struct, frozen=True):
    passes: int = field(name="passes", default=10)  # maximum rounds; a round deletes, inserts and fills
    # Subtracted from the logit of inserting nothing, to counter short output.
    gap_penalty: float = field(name="gap_penalty", default=0.0)
    # Lengthens the first round's output by this fraction: deleting a surplus token is easier than inserting one.
    overshoot: float = field(name="overshoot", default=0.0)

    def __post_init__(self) -> None:
        require_range("passes", self.passes, 1, 100)
        require_range("gap_penalty", self.gap_penalty, 0, 3)
        require_range("overshoot", self.overshoot, 0, 1)

    @property
    def rows_per_sentence(self) -> int:
        return 1


class Network[State](NonAutoregressiveNetwork[State], Protocol):
    def predict_edits(self, encoder_output: State, target: Ids) -> tuple[Scores, Scores]:
        """Return the logits [B, T, 2] of keeping and deleting each token of `target`, and the logits
        [B, T - 1, gap size] of the number of placeholders to insert after it.
        """


def apply_edits(values: NDArray[Any], kept_mask: BoolMask, gaps: Ids | None = None, filler: int = PAD) -> NDArray[Any]:
    """Return the `values` at `kept_mask`, left-aligned and padded, with `gaps[:, i]` times `filler` after column i."""
    widths = kept_mask.astype(np.int64)
    if gaps is not None:
        widths[:, :-1] += gaps
    starts, lengths = widths.cumsum(1) - widths, widths.sum(1)
    rows = np.where(np.arange(lengths.max()) < lengths[:, None], filler, PAD).astype(values.dtype)
    rows[np.nonzero(kept_mask)[0], starts[kept_mask]] = values[kept_mask]
    return rows


def search[State](network: Network[State], source: Ids, max_lengths: Ids, options: Options) -> list[Hypothesis]:
    """Return a hypothesis for each row of `source`, edited from an empty sentence until a round changes nothing."""
    encoder_output = network.encode(source)
    active = np.arange(len(source))
    target = np.tile([BOS, EOS], (len(source), 1))
    log_probs = np.zeros(target.shape, np.float32)
    hypotheses = [Hypothesis([], -np.inf, 0)] * len(source)

    for round_number in range(1, options.passes + 1):
        deletion_logits, gap_logits = network.predict_edits(encoder_output, target)
        is_deleted = (deletion_logits[..., 1] > deletion_logits[..., 0]) & (target > EOS)
        shortened_rows = np.flatnonzero(is_deleted.any(1))
        if len(shortened_rows):  # only these rows need another decoder pass for their gaps
            kept_mask = (target != PAD) & ~is_deleted
            target, log_probs = apply_edits(target, kept_mask), apply_edits(log_probs, kept_mask)
            gap_logits = gap_logits[:, : target.shape[1] - 1]
            is_subset = len(shortened_rows) < len(active)
            shortened_output = network.select(encoder_output, shortened_rows) if is_subset else encoder_output
            gap_logits[shortened_rows] = network.predict_edits(shortened_output, target[shortened_rows])[1]

        overshoot = options.overshoot if round_number == 1 else 0.0
        gaps = _choose_gaps(gap_logits, target, max_lengths[active], options.gap_penalty, overshoot)
        non_padding = target != PAD
        target, log_probs = apply_edits(target, non_padding, gaps, MASK), apply_edits(log_probs, non_padding, gaps)
        is_placeholder = target == MASK
        if is_placeholder.any():
            top_tokens, top_log_probs = network.predict(encoder_output, target, is_placeholder, 1)
            target[is_placeholder], log_probs[is_placeholder] = top_tokens[:, 0], top_log_probs[:, 0]

        changed_rows = []
        for row, sentence in enumerate(active):
            token_mask = target[row] > EOS
            token_ids = target[row, token_mask].tolist()
            if token_ids != hypotheses[sentence].token_ids:
                changed_rows.append(row)
            hypotheses[sentence] = Hypothesis(token_ids, float(log_probs[row, token_mask].mean()), round_number)
        if not changed_rows:
            break
        if len(changed_rows) < len(active):
            encoder_output = network.select(encoder_output, np.array(changed_rows))
            active, target, log_probs = active[changed_rows], target[changed_rows], log_probs[changed_rows]
    return hypotheses


def _choose_gaps(logits: Scores, target: Ids, max_lengths: Ids, gap_penalty: float, overshoot: float) -> Ids:
    """Return [B, T - 1]: the number of placeholders to insert after each token. An empty sentence always inserts."""
    sizes = logits[..., 1:].argmax(2) + 1
    if overshoot:
        sizes = (sizes * (1 + overshoot)).round().astype(np.int64)
    margins = logits[..., 1:].max(2) - logits[..., 0]
    lengths = count_tokens(target)[:, None]
    should_insert = (target[:, 1:] != PAD) & ((margins + gap_penalty > 0) | (lengths == 0))
    # `max_lengths` bounds the total, so earlier gaps take precedence over later ones.
    cumulative_sizes = np.minimum((sizes * should_insert).cumsum(1), max_lengths[:, None] - lengths)
    gaps: Ids = np.diff(cumulative_sizes, prepend=0)
    return gaps


FAMILY = ModelFamily(
    name="levenshtein",
    model_class="longtail.models.levenshtein:LevenshteinModel",
    search=search,
    default_options=Options(),
    validation_options=Options(passes=3),
    tuning_grid=[Options(), *(Options(10, penalty, overshoot) for penalty in (0.4, 1.0) for overshoot in (0.1, 0.2))],
    export_engine="onnxruntime",
    onnx_graphs="longtail.export.onnx:LEVENSHTEIN_GRAPHS",
    supports_prior=True,
    dropout_scale=1 / 3,  # the roll-in already adds noise to its inputs
)
