"""Samples to a given gap against the horizon, the states and the radius, beside the paper's bound for TV."""

from typing import Any

import numpy as np
import pandas as pd

from drmg.experiments.reproducing import Reproduction, Setting, slope
from drmg.plots.studies import draw, mark_values
from drmg.plots.style import GREY, caption, new_figure, tidy

_AXES = {"horizon": "horizon H", "states": "states S", "radius": "radius ρ"}


def scaling(setting: Setting) -> Reproduction:
    runs = setting.sweep().runs
    bound = runs["horizon"] ** 3 * runs["states"] * runs["joint_actions"]
    runs = runs.assign(bound=bound * np.minimum(1 / runs["radius"], runs["horizon"]) / runs["target_gap"] ** 2)
    usual = runs[list(_AXES)].mode().iloc[0]
    figure, panels = new_figure(3)
    findings = []
    numbers: dict[str, Any] = {}
    for axes, (x, name) in zip(panels, _AXES.items(), strict=True):
        others = [other for other in _AXES if other != x]
        cut = runs[(runs[others] == usual[others]).all(axis=1)]
        found = numbers.setdefault(x, {})
        limit = cut.groupby(x)["bound"].first()
        for number, (algorithm, lines) in enumerate(cut.groupby("algorithm", sort=False)):
            logarithms = lines["samples"].map(np.log).groupby(lines[x])
            spread = pd.DataFrame({"mean": logarithms.mean(), "low": logarithms.min(), "high": logarithms.max()})
            found[algorithm] = slope(lines[x], lines["samples"])
            draw(axes, spread.map(np.exp), number, f"{algorithm}: slope {found[algorithm]:.1f}")
        found["the bound"] = slope(limit.index, limit)
        axes.plot(limit, ":", color=GREY, label=f"H³SA min(1/ρ, H)/ε²: slope {found['the bound']:.1f}")
        axes.set(xscale="log", yscale="log", ylim=(0.5 * cut["samples"].min(), 60 * limit.max()))
        mark_values(axes, limit.index)
        caption(axes, "Lines are geometric means, and bands run from the lowest run to the highest.")
        held = ", ".join(f"{_AXES[other].split()[1]} = {usual[other]:g}" for other in others)
        tidy(axes, name, "samples", f"Samples to a bound of {runs['target_gap'].max():g}, at {held}")
        slopes = ", ".join(f"{value:.2f} for {whose}" for whose, value in found.items())
        findings.append(f"Against the {name}, the slope of the samples is {slopes}.")
    for algorithm, lines in runs.groupby("algorithm", sort=False):
        short = int((lines["stopped"] != "target").sum())
        wrong = int((lines["gap"] > lines["target_gap"]).sum())
        numbers[str(algorithm)] = {"runs": len(lines), "out_of_budget": short, "gap_above_target": wrong}
        findings.append(
            f"{algorithm}: of {len(lines)} runs, {short} ran out of episodes, and {wrong} ended with an exact gap "
            "above the target."
        )
    columns = ["game", "algorithm", *_AXES, "joint_actions", "samples", "bound", "stopped", "gap"]
    return Reproduction(figure, runs[columns], findings, numbers)
