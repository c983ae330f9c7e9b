"""A study's results. Each function takes lines of one of its tables, and draws on one axes.

A line is the mean over seeds, and its band is that mean's 95% confidence interval, by Student's t. There is one line
for each algorithm, and for each game, ball, radius and notion among the lines that you pass. A caption under the plot
says so, and names whatever could not be drawn.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import stdtrit

from drmg.model.errors import DrmgError
from drmg.plots.style import COLORS, GREY, axes_or_new, caption, color, keep_in_proportion, literal, log_scale, tidy

_SETTINGS = ("game", "ball", "radii", "equilibrium", "target_gap")
_PREFIXES = {"radii": "radius ", "per_agent": "radii ", "target_gap": "target "}
_MARKERS = "os^Dv<>PX"
_MOST_POINTS = 200
_CONFIDENCE = 0.95
_NAMES = {
    "value": "worst-case value (agents' mean)",
    "gap": "exact gap",
    "shortfall": "equilibrium's value − learned value",
}


def plot_curves(history: pd.DataFrame, axes: Axes | None = None, *, y: str = "value", x: str = "samples") -> Axes:
    """Any column of the history against samples or episodes.

    >>> seeds = pd.DataFrame({"run": ["a", "b"], "seed": [0, 1], "samples": 50, "value": [1.0, 3.0]})
    >>> history = seeds.assign(algorithm="mine", budget=10)
    >>> plot_curves(history).lines[0].get_xydata().tolist()
    [[50.0, 2.0]]
    """
    axes = axes_or_new(axes)
    _draw_curves(axes, history, x, y)
    keep_in_proportion(axes)
    return tidy(axes, x, _NAMES.get(y, y))


def plot_certificates(history: pd.DataFrame, axes: Axes | None = None, *, x: str = "samples") -> Axes:
    """Each algorithm's exact gap, and its certificate, dashed, where it has one."""
    axes = axes_or_new(axes)
    _need_columns(history, "gap", "certificate")
    means = _draw_curves(axes, history, x, "gap")
    for number, label, lines in series(history, _SETTINGS):
        spread = _curve(axes, lines, x, "certificate", label)
        draw(axes, spread, number, label if lines["gap"].isna().all() else None, linestyle="--")
        means += spread["mean"].tolist()
    if history["certificate"].notna().any():
        axes.plot([], [], "--", color=GREY, label="certificate")
    log_scale(axes, means, decades=2)
    return tidy(axes, x, "gap")


def plot_regret(history: pd.DataFrame, axes: Axes | None = None) -> Axes:
    """The sum of the exact gaps of the policies played, for the algorithms that play policies."""
    axes = axes_or_new(axes)
    log_scale(axes, _draw_curves(axes, history, "episodes", "regret"), decades=5)
    return tidy(axes, "episodes", "regret")


def plot_radius(runs: pd.DataFrame, axes: Axes | None = None, *, y: str = "value") -> Axes:
    """The final value against the radius, at each algorithm's largest budget, beside the exact equilibrium's.

    `y` is any column, or "shortfall": the equilibrium's value less the learned one, which parts lines that overlap.
    """
    axes = axes_or_new(axes)
    if y == "shortfall":
        _need_columns(runs, "equilibrium_value", "value")
        runs = runs.assign(shortfall=runs["equilibrium_value"] - runs["value"])
    _need_columns(runs, y)
    runs = _finished(axes, runs, "runs")
    by_agent = runs["radii"].str.contains("[,=]")
    if by_agent.any():
        caption(axes, "Radii that differ by agent stand at their largest.")
    # Radii that would stand at the same place get separate lines.
    crowded = runs.groupby("radius")["radii"].transform("nunique") > 1
    runs = runs.assign(per_agent=runs["radii"].where(by_agent & crowded, ""))
    if y == "value":
        solved = runs.dropna(subset="equilibrium_value")
        for number, (_, lines) in enumerate(solved.groupby(["game", "ball", "equilibrium", "per_agent"], sort=False)):
            exact = lines.groupby("radius")["equilibrium_value"].mean()
            style: dict[str, Any] = {"color": "#BBBBBB", "linewidth": 6, "marker": "o", "zorder": 1}
            axes.plot(exact, label=None if number else "exact equilibrium", **style)
    apart = [name for name in (*_SETTINGS, "per_agent") if name != "radii"]
    for number, label, lines in series(runs, apart):
        spread = _final(axes, lines, "radius", y, label)
        draw(axes, spread, number, None if spread.empty else label)
    keep_in_proportion(axes, runs["value"].abs().max() if y in ("gap", "shortfall") and "value" in runs else 0.0)
    axes.locator_params(axis="x", nbins=6)
    return tidy(axes, "radius", _NAMES.get(y, y))


def plot_tests(tests: pd.DataFrame, axes: Axes | None = None, *, y: str = "value") -> Axes:
    """What the kept policies are worth in each test, at each algorithm's largest budget. It takes `results.tests`."""
    axes = axes_or_new(axes)
    _need_columns(tests, y, "test_game")
    tests = _finished(axes, tests, "tests")
    places, names = pd.factorize(tests["test_game"] + ", " + tests["test_ball"] + " " + tests["test_radii"])
    groups = list(series(tests.assign(place=places), _SETTINGS))
    for position, (number, label, lines) in enumerate(groups):
        spread = _final(axes, lines, "place", y, label)
        if spread.empty:
            continue
        heights = spread.index + 0.7 * ((position + 0.5) / len(groups) - 0.5)
        axes.plot(spread["mean"], heights, linestyle="", label=literal(label), **_look(axes, number))
        axes.hlines(heights, spread["low"], spread["high"], color=color(number), linewidth=1)
    wrapped = ["\n".join(map(literal, name.rsplit(", ", 1))) for name in names]
    axes.set_yticks(range(len(names)), wrapped, fontsize=9)
    axes.set_ylim(max(len(names), 1) - 0.5, -0.5)
    return tidy(axes, _NAMES.get(y, y), "tested in")


def series(table: pd.DataFrame, settings: Sequence[str]) -> Iterator[tuple[int, str, pd.DataFrame]]:
    """Each line's number, label and rows. A label names only the settings that vary."""
    algorithms = table.groupby("algorithm", observed=True)
    settings = [name for name in settings if name in table]
    varying = [name for name in settings if (algorithms[name].nunique(dropna=False) > 1).any()]
    groups = table.groupby(["algorithm", *varying], sort=False, dropna=False, observed=True)
    for number, (key, lines) in enumerate(groups):
        if isinstance(table["algorithm"].dtype, pd.CategoricalDtype) and not varying:
            number = int(lines["algorithm"].cat.codes.iloc[0])
        named = zip(("algorithm", *varying), key, strict=True)
        yield number, ", ".join(f"{_PREFIXES.get(name, '')}{value}" for name, value in named if value != ""), lines


def over_seeds(lines: pd.DataFrame, x: str, y: str) -> pd.DataFrame:
    """The mean of `y` and its confidence interval, indexed by `x`, for one algorithm in one setting.

    A run counts with its latest checkpoint, so one that met its target stays in the mean. Runs of one checkpoint
    each, as offline runs are, join into a curve over their budgets; otherwise the largest budget is used.
    """
    _need_columns(lines, x, y)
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
    return with_interval(wide)


def with_interval(wide: pd.DataFrame) -> pd.DataFrame:
    """From a column for each seed, the columns mean, low, high and seeds. One seed gives no low or high.

    >>> with_interval(pd.DataFrame([[1.0, 2.0, 3.0]])).round(2).iloc[0].tolist()
    [2.0, -0.48, 4.48, 3.0]
    """
    wide = wide.astype(float)
    seeds = wide.count(axis=1)
    mean = wide.mean(axis=1)
    margin = stdtrit(seeds - 1, (1 + _CONFIDENCE) / 2) * wide.std(axis=1) / np.sqrt(seeds)
    return pd.DataFrame({"mean": mean, "low": mean - margin, "high": mean + margin, "seeds": seeds})


def draw(axes: Axes, spread: pd.DataFrame, number: int, label: str | None, **style: Any) -> None:
    """One line with its band, if it has one. Hollow, staggered markers keep lines that coincide visible."""
    if spread.empty:
        if label is not None:
            caption(axes, "Not drawn, since the runs do not record this", about=label)
        return
    every = max(1, len(spread) // 8)
    look = _look(axes, number)
    look["markevery"] = (number * (1 + every // 4) % every, every)
    shown = None if label is None else literal(label)
    axes.plot(spread.index, spread["mean"], linewidth=1.5, label=shown, **look | style)
    if "low" not in spread:
        return
    if len(spread) == 1:
        axes.vlines(spread.index, spread["low"], spread["high"], color=color(number), alpha=0.3, linewidth=4)
    else:
        axes.fill_between(spread.index, spread["low"], spread["high"], color=color(number), alpha=0.13, linewidth=0)


def mark_values(axes: Axes, values: Iterable[float]) -> None:
    """Put a logarithmic x axis's ticks at the few values that were tried."""
    ticks = list(values)
    axes.set_xticks(ticks, [f"{value:,g}" for value in ticks])
    axes.set_xticks([], minor=True)


def _look(axes: Axes, number: int) -> dict[str, Any]:
    """Once the colours run out, each comes back with another marker."""
    looks = len(COLORS) * len(_MARKERS)
    if number >= looks:
        caption(axes, f"Past {looks} lines, some look alike; draw fewer at a time to tell them apart.")
    marker = _MARKERS[(number + number // len(COLORS)) % len(_MARKERS)]
    return {"color": color(number), "marker": marker, "markersize": (8, 5.5, 4.5)[number % 3], "fillstyle": "none"}


def _draw_curves(axes: Axes, history: pd.DataFrame, x: str, y: str) -> list[float]:
    """Returns the means that it drew."""
    _need_columns(history, x, y)
    if history.empty:
        caption(axes, "Nothing to draw: the table has no lines.")
    means = []
    for number, label, lines in series(history, _SETTINGS):
        spread = _curve(axes, lines, x, y, label)
        draw(axes, spread, number, None if spread.empty else label)
        means += spread["mean"].tolist()
    axes.set_xscale("log")
    return means


def _curve(axes: Axes, lines: pd.DataFrame, x: str, y: str, label: str) -> pd.DataFrame:
    """`over_seeds`, with a caption for whatever it leaves out."""
    if lines["run"].duplicated().any():
        lines = _at_largest_budget(axes, lines, label)
    spread = over_seeds(lines, x, y)
    if not (lines[x] > 0).any():
        caption(axes, f"Not drawn, for spending no {x}", about=label)
    else:
        _explain(axes, lines, spread, y, label)
    if y == "regret" and len(spread) and spread.index[-1] < lines.loc[np.isfinite(lines[y]), x].max():
        caption(axes, "Drawn only until the first seed stopped", about=label)
    return spread


def _final(axes: Axes, lines: pd.DataFrame, x: str, y: str, label: str) -> pd.DataFrame:
    lines = _at_largest_budget(axes, lines, label)
    finite = lines[np.isfinite(lines[y])]
    # Left in, rounding errors would be magnified to fill the plot.
    spread = with_interval(finite.groupby([x, "seed"])[y].mean().unstack("seed")).round(9)
    _explain(axes, lines, spread, y, label)
    if len(finite) and lines[y].isna().any():
        caption(axes, f"Not drawn: {lines[y].isna().sum():,} results of {label} that have no {y}.")
    return spread


def _explain(axes: Axes, lines: pd.DataFrame, spread: pd.DataFrame, y: str, label: str) -> None:
    infinite = int(np.isinf(lines[y]).sum())
    if infinite:
        caption(axes, f"Not drawn: {infinite:,} points of {label} where the {y} is infinite.")
    if spread.empty:
        if not infinite:
            lack = f"any {y}" if lines[y].isna().all() else f"a point where every seed has a {y}"
            caption(axes, f"Not drawn, for lack of {lack}", about=label)
        return
    fewest = int(spread["seeds"].min())
    most = int(spread["seeds"].max())
    if most == 1:
        caption(axes, "One seed gives no confidence interval", about=label)
    else:
        count = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
        caption(axes, f"Means of {count} seeds, with the {_CONFIDENCE:.0%} confidence interval of each (Student's t).")
    lacking = lines["seed"].nunique() - lines.loc[np.isfinite(lines[y]), "seed"].nunique()
    if lacking:
        caption(axes, f"The mean of {label} leaves out {lacking:,} of its seeds, which have no finite {y}.")


def _at_largest_budget(axes: Axes, lines: pd.DataFrame, label: str) -> pd.DataFrame:
    largest = lines["budget"].max()
    if lines["budget"].nunique() > 1:
        caption(axes, f"Only the largest budget, {largest:,}, is drawn of", about=label)
    return lines[lines["budget"].eq(largest)]


def _finished(axes: Axes, table: pd.DataFrame, called: str) -> pd.DataFrame:
    if table.empty:
        caption(axes, "Nothing to draw: the table has no lines.")
    done = table["status"] == "done"
    for algorithm, lines in table[~done].groupby("algorithm", sort=False, observed=True):
        caption(axes, f"Not drawn: {len(lines):,} {called} of {algorithm} that failed or are still to do.")
    return table[done]


def _need_columns(table: pd.DataFrame, *names: str) -> None:
    missing = [name for name in names if name not in table]
    if missing:
        raise DrmgError(f"the table has no column {missing[0]!r}; it has {', '.join(table.columns)}")
