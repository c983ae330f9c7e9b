"""The look of every figure. Nothing here touches pyplot, so no backend or display is needed."""

import os

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from drmg.io.atomic import atomic_path
from drmg.io.text import printable

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#666666"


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


def tidy(axes: Axes, x_label: str, y_label: str, title: str = "", *, legend: bool = True) -> Axes:
    axes.set(xlabel=literal(x_label), ylabel=literal(y_label))
    axes.set_title(literal(title), loc="left", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#E6E6E6", linewidth=0.8)
    axes.set_axisbelow(True)
    if legend and axes.get_legend_handles_labels()[0]:
        axes.legend(frameon=False, fontsize=9)
    return axes


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """The suffix chooses the format. The file appears whole or not at all."""
    with atomic_path(path) as temporary:
        figure.savefig(temporary)
