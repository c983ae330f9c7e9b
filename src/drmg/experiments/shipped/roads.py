"""The paper's two experiments, on stand-in games: robust value against samples, and against the radius."""

from typing import Any

import numpy as np
import pandas as pd

import drmg
from drmg.experiments.reproducing import Reproduction, Setting
from drmg.plots.studies import plot_curves, plot_radius
from drmg.plots.style import GREY, extend_y_axis, legend_below, new_figure, tidy

_BASELINE = "Multi-Nash-VI"
# A difference in mean value below this is not called a lead.
_LEAD = 0.002


def two_roads(setting: Setting) -> Reproduction:
    results = setting.sweep()
    game = drmg.load_game(setting.name)
    figure, panels = new_figure(6, 2)
    findings = []
    numbers: dict[str, dict[str, Any]] = {}
    for ball, side, column in (("TV", "left", panels[::2]), ("KL", "right", panels[1::2])):
        learning, against_radius, shortfall = column
        runs = results.runs[(results.runs["ball"] == ball) & (results.runs["game"] == setting.name)]
        radii = np.unique(runs["radius"])
        kind = getattr(drmg, ball)
        shown = runs[runs["radius"] == radii[-2]]
        exact = shown["equilibrium_value"].iloc[0]
        learning.axhline(exact, color="#BBBBBB", linewidth=6, label="exact equilibrium", zorder=1)
        plot_curves(results.history[results.history["run"].isin(shown["run"])], learning)
        tidy(learning, "samples", learning.get_ylabel(), f"{ball} radius {radii[-2]:g}: value while learning")

        safe = drmg.solve(game, kind(radii[-1])).policy
        worth = [drmg.evaluate(game, safe, kind(radius)).values.mean() for radius in radii]
        against_radius.plot(radii, worth, ":", color=GREY, label="always the safe road", zorder=5)
        turn = crossover(game, kind, radii[-1])
        for axes in (against_radius, shortfall):
            axes.axvline(turn, color=GREY, linewidth=0.8, label=f"crossover, at {turn:.3g}")
        plot_radius(runs, against_radius)
        tidy(against_radius, "radius", against_radius.get_ylabel(), f"{ball}: final value")

        # The final values overlap, so their differences get a panel.
        plot_radius(runs, shortfall, y="shortfall")
        tidy(shortfall, "radius", shortfall.get_ylabel(), f"{ball}: final shortfall from the exact equilibrium")
        for axes in column:
            extend_y_axis(axes, 0.0)
        legend_below(figure, column, side)
        numbers[ball] = {"crossover": turn, **_comparison(runs)}
        findings += _sentences(ball, numbers[ball])
    for algorithm, runs in results.runs[results.runs["game"] == "chicken"].groupby("algorithm", sort=False):
        ends = numbers.setdefault("chicken", {})[str(algorithm)] = (
            runs[["value", "equilibrium_value", "gap"]].mean().to_dict()
        )
        findings.append(
            f"With Chicken in the high state, {algorithm} ends at the value {ends['value']:.3f} with a gap of "
            f"{ends['gap']:.3f}; the best equilibrium is worth {ends['equilibrium_value']:.3f}."
        )
    columns = ["game", "algorithm", "ball", "radius", "seed", "samples", "value", "equilibrium_value", "gap"]
    return Reproduction(figure, results.runs[columns], findings, numbers)


def crossover(game: Any, kind: Any, largest: float) -> float:
    """The radius at which the exact equilibrium leaves the risky road."""
    low = 0.0
    high = largest
    while high - low > 1e-9:
        middle = (low + high) / 2
        risky = drmg.solve(game, kind(middle)).policy.distribution(0, "start").get(("risky", "risky"), 0.0) > 0.5
        if risky:
            low = middle
        else:
            high = middle
    return high


def _comparison(runs: pd.DataFrame) -> dict[str, Any]:
    means = runs.pivot_table("value", "radius", "algorithm", sort=False)
    exact = runs.groupby("radius")["equilibrium_value"].mean()
    (baseline,) = [name for name in means if str(name).startswith(_BASELINE)]
    leads = means.drop(columns=baseline).sub(means[baseline], axis=0)
    return {
        "largest_error": means.sub(exact, axis=0).abs().max().to_dict(),
        "robust_ahead": leads.index[leads.min(axis=1) > _LEAD].tolist(),
        "baseline_ahead": leads.index[leads.min(axis=1) < -_LEAD].tolist(),
    }


def _sentences(ball: str, numbers: dict[str, Any]) -> list[str]:
    def listed(radii: list[float]) -> str:
        return f"at radius {', '.join(f'{radius:g}' for radius in radii)}" if radii else "at no radius tried"

    errors = ", ".join(f"{error:.4f} for {name}" for name, error in numbers["largest_error"].items())
    return [
        f"{ball}: over all radii, the mean final value is off the exact robust value by at most {errors}.",
        f"{ball}: the safe road overtakes the risky one at radius {numbers['crossover']:.5g}. Both robust learners "
        f"are ahead of {_BASELINE} {listed(numbers['robust_ahead'])}. It is ahead of one of them "
        f"{listed(numbers['baseline_ahead'])}.",
    ]
