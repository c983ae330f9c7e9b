"""Learning curves, from a run's history."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from drmg.plots.style import (
    GREY,
    axes_or_new,
    caption,
    color,
    keep_in_proportion,
    legend_below,
    literal,
    log_scale,
    new_figure,
    tidy,
)
from drmg.training.run import Run

_GAPS = {"certificate": "certificate", "width": "upper − lower estimate", "gap": "exact gap"}
_VALUES = {"value": ("exact", "-"), "guarantee": ("guaranteed", "--"), "upper": ("upper estimate", ":")}
_VALUES |= {"lower": ("lower estimate", "-.")}
_MOST_AGENTS = 7


def plot_gap(run: Run, axes: Axes | None = None) -> Axes:
    """The certificate, or an algorithm's own width, and the exact gap where the true game was at hand."""
    axes = axes_or_new(axes)
    unit, history = _checkpoints(run)
    names = [name for name in _GAPS if name in history]
    for name in names:
        axes.plot(history[unit], history[name], color=color(name == "gap"), label=_GAPS[name], marker=_marker(history))
    if not names:
        caption(axes, "Nothing to draw: this algorithm gives no bound, and the run was not judged in a true game.")
    log_scale(axes, history[names], decades=6)
    axes.set_xscale("log")
    return tidy(axes, unit, f"{run.equilibrium.upper()} gap", "What an agent could gain by deviating")


def plot_values(run: Run, axes: Axes | None = None) -> Axes:
    """Each agent's worst-case value in its own colour, with its guarantee or its estimates."""
    axes = axes_or_new(axes)
    unit, history = _checkpoints(run)
    agents = run.policy.agents[:_MOST_AGENTS]
    for number, agent in enumerate(agents):
        axes.plot([], [], color=color(number), linewidth=5, label=literal(agent) if len(agents) > 1 else None)
    for kind, (label, dashes) in _VALUES.items():
        drawn = [(number, name) for number, agent in enumerate(agents) if (name := f"{kind}_{agent}") in history]
        for number, name in drawn:
            axes.plot(history[unit], history[name], dashes, color=color(number), marker=_marker(history))
        if drawn:
            axes.plot([], [], dashes, color=GREY, label=label)
    if not any(f"{kind}_{agents[0]}" in history for kind in _VALUES):
        caption(axes, "Nothing to draw: this algorithm gives no values, and the run was not judged in a true game.")
    keep_in_proportion(axes)
    axes.set_xscale("log")
    some = f" (the first {len(agents)} agents)" if len(agents) < len(run.policy.agents) else ""
    return tidy(axes, unit, "worst-case value", f"What each agent can expect{some}")


def learning_figure(run: Run) -> Figure:
    figure, (gap, values) = new_figure(2)
    figure.suptitle(literal(f"{run.algorithm} under {run.ball!r}"))
    plot_gap(run, gap)
    plot_values(run, values)
    # A colour means something else in each panel, so each keeps its own legend.
    legend_below(figure, [gap], "left")
    legend_below(figure, [values], "right", columns=3)
    return figure


def _checkpoints(run: Run) -> tuple[str, pd.DataFrame]:
    unit = "episodes" if "episodes" in run.history and run.history["episodes"].any() else "samples"
    return unit, run.history[run.history[unit] > 0]


def _marker(history: pd.DataFrame) -> str:
    return "o" if len(history) < 5 else ""
