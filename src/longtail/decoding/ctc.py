"""CTC's greedy decoding: one pass, and the most probable symbol at each position of the upsampled input (canvas)."""

from itertools import accumulate, groupby, pairwise
from typing import Protocol

import numpy as np
from msgspec import Struct, field

from longtail.decoding.arrays import Hypothesis, Ids, NonAutoregressiveNetwork
from longtail.decoding.families import ModelFamily
from longtail.errors import require_range
from longtail.text.vocabulary import MASK, PAD, UNK

BLANK = UNK  # otherwise unused, because byte fallback leaves no unknown token


class Options(Struct, frozen=True):
    # Subtracted from the blank's log-probability, to counter short output.
    blank_penalty: float = field(name="blank_penalty", default=0.0)

    def __post_init__(self) -> None:
        require_range("blank_penalty", self.blank_penalty, 0, 5)

    @property
    def rows_per_sentence(self) -> int:
        """The canvas is about twice as long as the source."""
        return 2


class Network[State](NonAutoregressiveNetwork[State], Protocol):
    canvas_factor: float  # decoder positions per source token


def create_canvas(source: Ids, factor: float) -> Ids:
    """Return the decoder input: for each row of `source`, `factor` masks per token (including EOS), then padding."""
    lengths = np.ceil((source != PAD).sum(1, keepdims=True) * factor)
    return np.where(np.arange(lengths.max()) < lengths, MASK, PAD)


def search[State](network: Network[State], source: Ids, max_lengths: Ids, options: Options) -> list[Hypothesis]:
    """Return the collapsed best path for each row of `source`, truncated to `max_lengths`.

    Repeats are merged before blanks are removed, so that a blank separates a true repetition.
    """
    canvas = create_canvas(source, network.canvas_factor)
    canvas_mask = canvas != PAD
    symbols, log_probs = network.predict(network.encode(source), canvas, canvas_mask, 2)
    margins = log_probs[:, 1] - log_probs[:, 0]
    use_runner_up = (symbols[:, 0] == BLANK) & (margins > -options.blank_penalty)
    path = np.where(use_runner_up, symbols[:, 1], symbols[:, 0]).tolist()
    path_log_probs = np.where(use_runner_up, log_probs[:, 1], log_probs[:, 0]).tolist()

    hypotheses = []
    boundaries = [0, *accumulate(canvas_mask.sum(1).tolist())]
    for max_length, (start, end) in zip(max_lengths.tolist(), pairwise(boundaries), strict=True):
        token_ids = [symbol for symbol, _ in groupby(path[start:end]) if symbol != BLANK]
        total = sum(path_log_probs[start:end])
        if not token_ids:  # all blanks: emit the token with the smallest margin to the blank
            position = start + margins[start:end].argmax()
            token_ids = [int(symbols[position, 1])]
            total += float(margins[position])
        hypotheses.append(Hypothesis(token_ids[:max_length], total / (end - start), passes=1))
    return hypotheses


FAMILY = ModelFamily(
    name="ctc",
    model_class="longtail.models.ctc:CTCModel",
    search=search,
    default_options=Options(),
    tuning_grid=[Options(penalty) for penalty in (0.0, 0.5, 1.0, 1.5, 2.0)],
    export_engine="onnxruntime",
    onnx_graphs="longtail.export.onnx:CTC_GRAPHS",
    supports_matching=True,
)
