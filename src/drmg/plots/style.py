"""The look of every figure. Nothing here touches pyplot, so no backend or display is needed."""

import math
import os
import textwrap
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from drmg.io.atomic import atomic_path
from drmg.io.text import printable

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#666666"

_CAPTION = "caption"
_CAPTION_WIDTH = 76
# A linear y axis spans at least this share of the size of the values.
_LEAST_SPAN = 0.1
_sentences: WeakKeyDictionary[Axes, dict[str, list[str]]] = WeakKeyDictionary()


def color(number: int) -> str:
    return COLORS[number % len(COLORS)]


def literal(text: object) -> str:
    """A user's label, as Matplotlib must be given it to draw it unchanged."""
    shown = printable(text).replace("$", r"\$")
    # A legend leaves out labels that start with an underscore.
    return f" {shown}" if shown.startswith("_") else shown


def new_figure(panels: int = 1, columns: int = 3) -> tuple[Figure, list[Axes]]:
    columns = min(columns, panels)
    rows = -(-panels // columns)
    figure = Figure(figsize=(4.8 * columns, 3.6 * rows), dpi=150, layout="constrained")
    return figure, [figure.add_subplot(rows, columns, panel + 1) for panel in range(panels)]


def axes_or_new(axes: Axes | None) -> Axes:
    return new_figure()[1][0] if axes is None else axes


def caption(axes: Axes, sentence: str, about: str = "") -> None:
    """Add a sentence under the plot: how it was made, or what it leaves out and why.

    A sentence that is given `about` several lines stands once, and lists them.
    """
    sentences = _sentences.get(axes, {})
    take_caption(axes)
    subjects = sentences.setdefault(sentence, [])
    if about and about not in subjects:
        subjects.append(about)
    _sentences[axes] = sentences
    lines = textwrap.wrap(" ".join(_written(sentences)), _CAPTION_WIDTH, break_on_hyphens=False)
    axes.annotate(
        "\n".join(map(literal, lines)),
        xy=(0.5, 0),
        xycoords=axes.xaxis.label,
        xytext=(0, -4),
        textcoords="offset points",
        ha="center",
        va="top",
        fontsize=7,
        color=GREY,
        gid=_CAPTION,
    )


def take_caption(axes: Axes) -> list[str]:
    """Remove the caption from the plot, and return its sentences to be shown elsewhere."""
    for text in list(axes.texts):
        if text.get_gid() == _CAPTION:
            text.remove()
    return _written(_sentences.pop(axes, {}))


def _written(sentences: dict[str, list[str]]) -> list[str]:
    return [f"{start}: {'; '.join(subjects)}." if subjects else start for start, subjects in sentences.items()]


def log_scale(axes: Axes, values: ArrayLike, decades: int) -> None:
    """Make the y axis logarithmic for at most so many decades, and linear below, so that 0 and less have a place."""
    numbers = np.asarray(values, float)
    numbers = numbers[np.isfinite(numbers)]
    largest = np.abs(numbers).max(initial=0.0)
    if largest < 1e-10:
        return
    # Rounding errors around 0 do not stretch the axis.
    smallest = np.abs(numbers[np.abs(numbers) > 1e-8 * largest]).min()
    linear = 10.0 ** max(math.floor(math.log10(smallest)), math.floor(math.log10(largest)) - decades)
    if numbers.min() >= linear:
        axes.set_yscale("log")
        axes.set_ylim(0.5 * numbers.min(), 1.5 * largest)
        return
    axes.set_yscale("symlog", linthresh=linear, linscale=0.5)
    axes.set_ylim(1.5 * min(numbers.min(), -0.1 * linear), 1.5 * max(numbers.max(), 0.1 * linear))
    caption(axes, f"The y axis is linear within {linear:g} of 0.")


def keep_in_proportion(axes: Axes, size: float = 0.0) -> None:
    """Widen a linear y axis, so that a trivial change does not fill the plot.

    A change is judged against the numbers drawn. A gap or a difference needs the `size` of the values behind it.
    """
    low, high = axes.dataLim.intervaly
    span = _LEAST_SPAN * np.nanmax([size, abs(low), abs(high)])
    if not math.isfinite(span) or high - low >= span:
        return
    bottom = (low + high - span) / 2
    if low >= 0:
        bottom = max(bottom, 0.0)
    extend_y_axis(axes, bottom, bottom + span)


def extend_y_axis(axes: Axes, *heights: float) -> None:
    """Unlike `set_ylim`, this lets the axis go on growing with whatever is drawn later."""
    axes.update_datalim([(1, height) for height in heights], updatex=False)
    axes.autoscale_view()


def legend_below(figure: Figure, panels: Sequence[Axes], side: str = "center", columns: int = 2) -> None:
    """Replace the panels' legends by one under the figure, where it can cover no line."""
    entries: dict[str, Artist] = {}
    for axes in panels:
        if legend := axes.get_legend():
            legend.remove()
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    if entries:
        place: Any = f"outside lower {side}"
        figure.legend(entries.values(), entries.keys(), loc=place, ncols=columns, frameon=False, fontsize=9)


def tidy(axes: Axes, x_label: str, y_label: str, title: str = "", *, legend: bool = True) -> Axes:
    axes.set(xlabel=literal(x_label), ylabel=literal(y_label))
    axes.set_title(literal(title), loc="left", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#E6E6E6", linewidth=0.8)
    axes.set_axisbelow(True)
    _own_up_to_hidden_points(axes)
    if legend and axes.get_legend_handles_labels()[0]:
        axes.legend(frameon=False, fontsize=9)
    return axes


def _own_up_to_hidden_points(axes: Axes) -> None:
    for line in axes.lines:
        if line.get_transform() != axes.transData:
            continue  # a guide across the whole plot
        points = np.asarray(line.get_xydata(), float)
        label = str(line.get_label())
        name = "a line" if label.startswith("_") else label.strip().replace(r"\$", "$")
        logarithmic = [axes.get_xscale() == "log", axes.get_yscale() == "log"]
        hidden = {
            "are infinite or missing": ~np.isfinite(points).all(axis=1),
            "are 0 or less, on a logarithmic axis": (points[:, logarithmic] <= 0).any(axis=1),
        }
        for why, which in hidden.items():
            if which.any():
                caption(axes, f"Not drawn: {which.sum():,} of {len(points):,} points of {name}, which {why}.")


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """The suffix chooses the format. The file appears whole or not at all."""
    with atomic_path(path) as temporary:
        figure.savefig(temporary)
