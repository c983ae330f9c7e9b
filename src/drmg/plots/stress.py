"""Worst-case values and gaps against the radius."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from drmg.planning.stress import Stress
from drmg.plots.style import GREY, axes_or_new, color, keep_in_proportion, legend_below, new_figure, tidy

# The given policy is broad and underneath, so that it still shows where it matches an equilibrium.
_LINES = {
    "given": ("the given policy", "-", 4.0, color(5)),
    "ordinary": ("ordinary equilibrium", "--", 1.5, color(1)),
    "robust": ("robust equilibrium", ":", 1.8, color(6)),
}
_MOST_AGENTS = 5


def plot_stress(result: Stress, column: str = "gap", axes: Axes | None = None) -> Axes:
    """One column of the table, "gap" or "value_<agent>", for the three policies."""
    axes = axes_or_new(axes)
    radius = result.radius
    value_size = result.table.filter(regex="^value_").abs().max().max()
    # An axis would blow rounding up into a curve.
    rounding = 1e-7 * value_size
    for name, (label, dashes, width, shade) in _LINES.items():
        lines = result.table[result.table["policy"] == name]
        figures = lines[column].mask(lines[column].abs() < rounding, 0.0)
        axes.plot(lines["radius"], figures, dashes, linewidth=width, color=shade, label=label, marker=".")
    best = column.replace("value_", "best_", 1)
    if best != column:
        given = result.table[result.table["policy"] == "given"]
        shade = _LINES["given"][3]
        axes.fill_between(
            given["radius"],
            given[column],
            given[best],
            color=shade,
            alpha=0.15,
            linewidth=0,
            label="up to its best case",
        )
    keep_in_proportion(axes, value_size if column == "gap" else 0.0)
    axes.axvline(radius, color=GREY, linewidth=0.8, label=f"the ball's radius, {radius:g}")
    axes.locator_params(axis="x", nbins=5)
    across = f"{type(result.ball).__name__} radius"
    if column == "gap":
        return tidy(axes, across, f"{result.equilibrium.upper()} gap", "What an agent could gain by deviating")
    return tidy(axes, across, "worst-case value", f"What {column.removeprefix('value_')} can expect")


def stress_figure(result: Stress) -> Figure:
    """The gap, and the values of the first few agents."""
    columns = [*(f"value_{agent}" for agent in result.agents[:_MOST_AGENTS]), "gap"]
    figure, panels = new_figure(len(columns), 2 if len(columns) == 4 else 3)
    for column, axes in zip(columns, panels, strict=True):
        plot_stress(result, column, axes)
    if len(result.agents) > _MOST_AGENTS:
        figure.suptitle(f"Values are drawn for the first {_MOST_AGENTS} of {len(result.agents)} agents", fontsize=10)
    legend_below(figure, panels, columns=3)
    return figure
