"""The report's plots, as inline SVG. Labels stay text, so the browser's fonts render every script."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from typing import Any

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from longtail.report.table import get_scored_systems

# Okabe and Ito's palette, which is safe for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "longtail",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a929b",
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": "#e6e9ec",
    "lines.markersize": 4.5,
}
_NO_METADATA = dict.fromkeys(("Date", "Creator", "Type", "Format"))


class _Plot:
    def __init__(self) -> None:
        self.svg = Markup()

    @contextmanager
    def open_axes(self, x_label: str, y_label: str, right_edge: float = 0.97) -> Iterator[Axes]:
        """Yield new axes, and render them to `svg` on exit."""
        buffer = io.StringIO()
        with rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
            canvas = Figure(figsize=(4.8, 3.1))
            canvas.subplots_adjust(left=0.13, right=right_edge, bottom=0.17, top=0.93)
            yield canvas.add_subplot(xlabel=x_label, ylabel=y_label)
            canvas.savefig(buffer, format="svg", transparent=True, metadata=_NO_METADATA)
        document = buffer.getvalue()
        element = document[document.index("<svg") :]
        # Matplotlib has escaped all text. Its style sheet would apply to the whole page.
        self.svg = Markup(re.sub(r"<style.*?</style>", "", element, flags=re.DOTALL))


def plot_accuracy_by_frequency(test: dict[str, Any]) -> Markup:
    """Return the SVG of each system's lexical accuracy on `test`, by the source word's training frequency."""
    starts = [frequency_range["from"] for frequency_range in test["frequencies"]]
    labels = list(map(_format_range, starts, [*starts[1:], None], strict=True))
    plot = _Plot()
    with plot.open_axes("Times that the source word occurs in training", "Accuracy, %") as axes:
        for system, colour in zip(get_scored_systems(test).values(), cycle(COLOURS)):
            points = {index: value for index, value in enumerate(system["by_frequency"]) if value is not None}
            axes.plot(list(points), list(points.values()), "o-", color=colour, clip_on=False)
        axes.set_xticks(range(len(labels)), labels, fontsize=8.5)
        axes.set_ylim(0, 100)
    return plot.svg


def plot_quality_against_speed(test: dict[str, Any]) -> Markup:
    """Return the SVG of each system's BLEU on `test` against its throughput."""
    systems = get_scored_systems(test).values()
    plot = _Plot()
    with plot.open_axes("Sentences a second", "BLEU, with its 95% interval") as axes:
        for system, colour in zip(systems, cycle(COLOURS)):
            axes.vlines(system["sentences_per_second"], *system["intervals"]["bleu"], color=colour, alpha=0.6)
            axes.plot(system["sentences_per_second"], system["bleu"], "o", color=colour, markersize=8)
        axes.set_xlim(0, 1.15 * max(system["sentences_per_second"] for system in systems))
        axes.margins(y=0.25)
    return plot.svg


def plot_learning_curve(curve: dict[str, list[float]], stages: list[dict[str, Any]]) -> Markup:
    """Return the SVG of the validation BLEU and training loss in `curve`, with the recipe's `stages` shaded."""
    plot = _Plot()
    with plot.open_axes("Step", "Validation BLEU", right_edge=0.87) as axes:
        axes.plot(curve["valid_steps"], curve["valid_bleu"], "o-", color=COLOURS[0], markersize=3)
        axes.yaxis.label.set_color(COLOURS[0])
        loss_axes = axes.twinx()
        loss_axes.plot(curve["steps"], curve["loss"], color="#8a929b", linewidth=1)
        loss_axes.set_ylabel("Training loss", color="#6a727b")
        loss_axes.grid(False)
        for index, stage in enumerate(stages):
            if index % 2:
                axes.axvspan(stage["start"], stage["end"], color="#0072b2", alpha=0.07, linewidth=0)
            midpoint = (stage["start"] + stage["end"]) / 2
            label = _format_stage_label(stage)
            axes.text(midpoint, 1.02, label, transform=axes.get_xaxis_transform(), ha="center", fontsize=8.5)
        axes.set_xlim(stages[0]["start"], stages[-1]["end"])
    return plot.svg


def _format_range(start: int, next_start: int | None) -> str:
    if next_start is None:
        return f"{start}+"
    return str(start) if next_start == start + 1 else f"{start}–{next_start - 1}"


def _format_stage_label(stage: dict[str, Any]) -> str:
    if stage.get("matching"):
        return "match"
    corpora = stage["corpora"]
    return "+".join(corpora if len(corpora) <= 2 else [*corpora[:2], "…"])
