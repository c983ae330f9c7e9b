"""A study's results. Each function takes lines of `results.history` or `results.runs`, and draws on one axes.

A line is the mean over seeds, and its band runs from their 10th to their 90th percentile. There is one line for each
algorithm, and for each game, ball, radius and notion among the lines that you pass.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from drmg.model.errors import DrmgError
from drmg.plots.style import COLORS, GREY, axes_or_new, color, literal, tidy

_SETTINGS = ("game", "ball", "radii", "equilibrium", "target_gap")
_MARKERS = "os^Dv<>PX"
_MOST_POINTS = 200
_NAMES = {"value": "worst-case value (agents' mean)", "gap": "exact gap", "regret": "regret"}


def plot_curves(history: pd.DataFrame, axes: Axes | None = None, *, y: str = "value", x: str = "samples") -> Axes:
    """Any column of the history against samples or episodes."""
    axes = axes_or_new(axes)
    for number, label, lines in series(history, _SETTINGS):
        draw(axes, over_seeds(lines, x, y), number, label)
    axes.set_xscale("log")
    return tidy(axes, x, _NAMES.get(y, y))


def plot_certificates(history: pd.DataFrame, axes: Axes | None = None, *, x: str = "samples") -> Axes:
    """Each algorithm's exact gap, and its certificate, dashed, where it has one."""
    axes = plot_curves(history, axes, y="gap", x=x)
    for number, label, lines in series(history, _SETTINGS):
        unjudged = lines["gap"].isna().all()
        draw(axes, over_seeds(lines, x, "certificate"), number, label if unjudged else None, linestyle="--")
    if history["certificate"].notna().any():
        axes.plot([], [], "--", color=GREY, label="certificate")
    gaps = history[["gap", "certificate"]].to_numpy(float)
    if (largest := gaps[np.isfinite(gaps)].max(initial=0)) > 0:
        # Logarithmic, but with a place for a gap of exactly 0.
        linear = 10.0 ** (np.floor(np.log10(largest)) - 2)
        axes.set_yscale("symlog", linthresh=linear, linscale=0.5)
        axes.set_ylim(-0.1 * linear, 1.5 * largest)
    return tidy(axes, x, "gap")


def plot_regret(history: pd.DataFrame, axes: Axes | None = None) -> Axes:
    """The sum of the exact gaps of the policies played, for the algorithms that play policies."""
    axes = plot_curves(history, axes, y="regret", x="episodes")
    if (history["regret"] > 0).any():
        axes.set_yscale("log", nonpositive="clip")
        means = np.concatenate([np.asarray(line.get_ydata(), float) for line in axes.lines])
        axes.set_ylim(bottom=max(0.5 * means[means > 0].min(initial=means.max()), 1e-6 * means.max()) or None)
    return axes


def plot_radius(runs: pd.DataFrame, axes: Axes | None = None, *, y: str = "value") -> Axes:
    """The final value against the radius, at each algorithm's largest budget, beside the exact equilibrium's."""
    axes, runs = axes_or_new(axes), runs[runs["status"] == "done"]
    apart = [name for name in _SETTINGS if name != "radii"]
    if y == "value":
        for number, (_, lines) in enumerate(runs.dropna(subset="equilibrium_value").groupby(apart[:3], sort=False)):
            exact = lines.groupby("radius")["equilibrium_value"].mean()
            axes.plot(exact, color="#BBBBBB", linewidth=6, label=None if number else "exact equilibrium", zorder=1)
    for number, label, lines in series(runs, apart):
        last = lines[lines["budget"] == lines["budget"].max()].dropna(subset=y).groupby("radius")[y]
        spread = {"mean": last.mean(), "low": last.quantile(0.1), "high": last.quantile(0.9)}
        # Left in, rounding errors would be magnified to fill the plot.
        draw(axes, pd.DataFrame(spread).round(10), number, label)
    axes.locator_params(axis="x", nbins=6)
    return tidy(axes, "radius", _NAMES.get(y, y))


def series(table: pd.DataFrame, settings: Sequence[str]) -> Iterator[tuple[int, str, pd.DataFrame]]:
    """Each line's number, label and rows. A label names only the settings that vary."""
    algorithms = table.groupby("algorithm", observed=True)
    varying = [name for name in settings if (algorithms[name].nunique(dropna=False) > 1).any()]
    groups = table.groupby(["algorithm", *varying], sort=False, dropna=False, observed=True)
    for number, (key, lines) in enumerate(groups):
        if isinstance(table["algorithm"].dtype, pd.CategoricalDtype) and not varying:
            number = int(lines["algorithm"].cat.codes.iloc[0])
        named = zip(("algorithm", *varying), key, strict=True)
        prefixes = {"radii": "radius ", "target_gap": "target "}
        yield number, ", ".join(f"{prefixes.get(name, '')}{value}" for name, value in named), lines


def over_seeds(lines: pd.DataFrame, x: str, y: str) -> pd.DataFrame:
    """The mean, low and high of `y`, indexed by `x`, for one algorithm in one setting.

    A run counts with its latest checkpoint, so one that met its target stays in the mean. Runs of one checkpoint
    each, as offline runs are, join into a curve over their budgets; otherwise the largest budget is used.
    """
    for name in {x, y} - set(lines.columns):
        raise DrmgError(f"the history has no column {name!r}; it has {', '.join(lines.columns)}")
    if lines["run"].duplicated().any():
        lines = lines[lines["budget"] == lines["budget"].max()]
    else:
        lines = lines.assign(**{x: lines.groupby("budget")[x].transform("mean")})
    lines = lines[(lines[x] > 0) & np.isfinite(lines[y])]
    wide = lines.groupby([x, "seed"])[y].last().unstack("seed").ffill(limit_area="inside" if y == "regret" else None)
    wide = wide.dropna()
    if len(wide) > _MOST_POINTS:
        wanted = np.geomspace(wide.index[0], wide.index[-1], _MOST_POINTS)
        wide = wide.iloc[np.unique(np.searchsorted(wide.index, wanted).clip(max=len(wide) - 1))]
    if wide.empty:
        return pd.DataFrame(columns=["mean", "low", "high"])
    low, high = np.quantile(wide.to_numpy(), [0.1, 0.9], axis=1)
    return pd.DataFrame({"mean": wide.mean(axis=1), "low": low, "high": high})


def draw(axes: Axes, spread: pd.DataFrame, number: int, label: str | None, **style: Any) -> None:
    """One line with its band, if it has one. Hollow, staggered markers keep lines that coincide visible."""
    if spread.empty:
        return
    shade, every = color(number), max(1, len(spread) // 8)
    marker = _MARKERS[(number + number // len(COLORS)) % len(_MARKERS)]
    marks: dict[str, Any] = {"marker": marker, "markersize": (8, 5.5, 4.5)[number % 3], "fillstyle": "none"}
    marks["markevery"] = (number * (1 + every // 4) % every, every)
    shown = None if label is None else literal(label)
    axes.plot(spread.index, spread["mean"], color=shade, linewidth=1.5, label=shown, **marks | style)
    if "low" in spread:
        axes.fill_between(spread.index, spread["low"], spread["high"], color=shade, alpha=0.13, linewidth=0)


def mark_values(axes: Axes, values: Iterable[float]) -> None:
    """Put a logarithmic x axis's ticks at the few values that were tried."""
    ticks = list(values)
    axes.set_xticks(ticks, [f"{value:,g}" for value in ticks])
    axes.set_xticks([], minor=True)
