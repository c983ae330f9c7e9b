"""Under support shift, regret is linear and the certificate stays open. A failure state mends both."""

from typing import Any

import pandas as pd

from drmg.experiments.reproducing import Reproduction, Setting, game_settings, slope
from drmg.plots.studies import draw, over_seeds
from drmg.plots.style import GREY, new_figure, tidy


def support_shift(setting: Setting) -> Reproduction:
    results = setting.sweep()
    runs = results.runs.join(game_settings(results.runs))
    history = results.history.merge(runs[["run", "failure", "equilibrium_value"]])
    # The learner cannot tell the secrets apart, so the mean over them is what it can be held to.
    history = history.assign(seed=history["run"], shortfall=history["equilibrium_value"] - history["value"])
    figure, panels = new_figure(6, 3)
    findings = []
    curves = []
    numbers: dict[str, dict[str, Any]] = {}
    for failure, row in ((False, panels[:3]), (True, panels[3:])):
        case = "With a failure state" if failure else "Support shift"
        lines = history[history["failure"] == failure]
        found = numbers["failure" if failure else "shift"] = {"regret_slope": {}}
        for axes, column in zip(row, ("regret", "certificate", "shortfall"), strict=True):
            for number, (algorithm, own) in enumerate(lines.groupby("algorithm", sort=False)):
                curve = over_seeds(own, "episodes", column)[["mean"]]
                draw(axes, curve, number, str(algorithm))
                curves.append(curve.reset_index().assign(failure=failure, algorithm=algorithm, figure=column))
                if column == "regret" and len(curve):
                    late = curve[curve.index >= curve.index[-1] / 10]
                    found["regret_slope"][algorithm] = slope(late.index, late["mean"])
            axes.set(xscale="log", yscale="linear" if column == "shortfall" else "log")
        row[0].axline((10, 1), (100, 10), color=GREY, linestyle=":", label="slope 1")
        tidy(row[0], "episodes", "regret", f"{case}: regret")
        tidy(row[1], "episodes", "certificate", f"{case}: certificate")
        tidy(row[2], "episodes", "best value − the policy's value", f"{case}: the team's shortfall")
        own = runs[runs["failure"] == failure]
        last = own[own["episodes"] == own["episodes"].max()]
        found["certificate"] = last["certificate"].mean()
        found["shortfall"] = (last["equilibrium_value"] - last["value"]).mean()
        found["explanation"] = last["explanation"].mode().iloc[0]
        slopes = " and ".join(f"{value:.2f} for {name}" for name, value in found["regret_slope"].items())
        findings += [
            f"{case}: over the last nine tenths of the episodes, regret's slope against K is {slopes}.",
            f"{case}: after {last['episodes'].max():,.0f} episodes the certificate is {found['certificate']:.3g}, "
            f"and the team's value is {found['shortfall']:.3g} short of the best. {found['explanation']}".strip(),
        ]
    for above, below in zip(panels[:3], panels[3:], strict=True):
        limits = [*above.get_ylim(), *below.get_ylim()]
        for axes in (above, below):
            axes.set_ylim(min(limits), max(limits))
    data = pd.concat(curve for curve in curves if len(curve))[["failure", "algorithm", "figure", "episodes", "mean"]]
    return Reproduction(figure, data, findings, numbers)
