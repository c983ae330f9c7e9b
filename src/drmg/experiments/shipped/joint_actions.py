"""Regret against the episodes K and the joint actions A, beside the lower bound √(K A)."""

from typing import Any

import numpy as np
import pandas as pd

from drmg.experiments.reproducing import Reproduction, Setting, game_settings, slope
from drmg.plots.studies import draw, mark_values
from drmg.plots.style import GREY, new_figure, tidy

_MEASURES = {2: "regret", 1: "team shortfall"}


def joint_actions(setting: Setting) -> Reproduction:
    results = setting.sweep()
    runs = results.runs.assign(edge=game_settings(results.runs)["edge"])
    history = results.history.merge(runs[["run", "agents", "joint_actions", "edge"]])
    keys = ["agents", "algorithm", "joint_actions", "episodes"]
    means = history.groupby([*keys, "edge"], sort=False)["regret"].mean()
    worst = means.groupby(keys, sort=False).max().reset_index()
    worst = worst[worst["episodes"] >= worst["episodes"].max() / 20]
    sizes = np.unique(worst["joint_actions"])
    last = worst["episodes"].max()
    figure, panels = new_figure(4, 2)
    findings = []
    numbers: dict[str, dict[str, Any]] = {}
    for (agents, measure), row in zip(_MEASURES.items(), (panels[:2], panels[2:]), strict=True):
        own = worst[worst["agents"] == agents]
        found = numbers.setdefault(measure, {})
        cuts = {"episodes": own[own["joint_actions"] == sizes[1]], "joint_actions": own[own["episodes"] == last]}
        for axes, (x, cut) in zip(row, cuts.items(), strict=True):
            for number, (algorithm, lines) in enumerate(cut.groupby("algorithm", sort=False)):
                fitted = found.setdefault(algorithm, {})[x] = slope(lines[x], lines["regret"])
                curve = pd.DataFrame({"mean": lines.set_index(x)["regret"]})
                draw(axes, curve, number, f"{algorithm}: slope {fitted:.2f}")
            ends = np.array([cut[x].min(), cut[x].max()])
            guide = 0.6 * cut["regret"].min() * np.sqrt(ends / ends[0])
            axes.plot(ends, guide, ":", color=GREY, label="the bound's slope, ½")
            axes.set(xscale="log", yscale="log", ylim=(0.8 * guide[0], 5 * cut["regret"].max()))
        mark_values(row[0], last / np.array([20, 8, 4, 2, 1]))
        mark_values(row[1], sizes)
        tidy(row[0], "episodes K", f"total {measure}", f"{measure.capitalize()} at the hardest edge, A = {sizes[1]}")
        tidy(
            row[1],
            "joint actions A",
            f"total {measure}",
            f"{measure.capitalize()} at the hardest edge, K = {last:,.0f}",
        )
        findings += [
            f"{name}: {measure} has the slope {slopes['episodes']:.2f} against K and {slopes['joint_actions']:.2f} "
            "against A. The bound has 0.5 for both."
            for name, slopes in found.items()
        ]
    data = worst.assign(agents=worst["agents"].map(_MEASURES)).rename(columns={"agents": "measure", "regret": "total"})
    return Reproduction(figure, data, findings, numbers)
