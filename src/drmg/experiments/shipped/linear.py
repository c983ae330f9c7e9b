"""DR-CCE-LSI with and without a ball, learned where winners are safe and deployed where they can fail."""

import itertools

import numpy as np
import pandas as pd

from drmg.experiments.reproducing import Reproduction, Setting
from drmg.games.linear import gamble
from drmg.planning.evaluation import evaluate
from drmg.plots.studies import draw, with_interval
from drmg.plots.style import caption, extend_y_axis, keep_in_proportion, legend_below, new_figure, tidy
from drmg.training.learning import learn
from drmg.uncertainty.tv import TV

RADII = {"non-robust": 0.0, "robust, ρ = 0.3": 0.3}
BUDGETS = (3, 10, 30, 100, 300, 1000, 3000)
SEEDS = 10
FAILURES = np.linspace(0, 1, 11)


def linear(setting: Setting) -> Reproduction:
    game = gamble()
    lines = []
    deployments = {failure: gamble(failure) for failure in FAILURES.round(1).tolist()}
    jobs = list(itertools.product(RADII.items(), BUDGETS, range(SEEDS)))
    for done, ((learner, radius), episodes, seed) in enumerate(jobs, 1):
        policy = learn(game, TV(radius), episodes=episodes, seed=seed, judge=False).policy
        line = {"learner": learner, "episodes": episodes, "seed": seed, "gap": evaluate(game, policy, TV(radius)).gap}
        tried = deployments if episodes == BUDGETS[-1] else {0.0: deployments[0.0]}
        for failure, deployed in tried.items():
            lines.append(line | {"failure": failure, "value": evaluate(deployed, policy, TV(0)).values.mean()})
        if setting.progress is not None:
            setting.progress(done, len(jobs), {})
    data = pd.DataFrame(lines)
    trained = data[data["failure"] == 0]
    final = data[data["episodes"] == BUDGETS[-1]]
    figure, (learning, deploying) = new_figure(2)
    findings = []
    numbers = {}
    for number, learner in enumerate(RADII):
        gaps = _spread(trained[trained["learner"] == learner], "episodes", "gap")
        values = _spread(final[final["learner"] == learner], "failure", "value")
        draw(learning, gaps, number, learner)
        draw(deploying, values, number, learner)
        gap = gaps["mean"].iloc[-1]
        safe = values["mean"].iloc[0]
        failing = values["mean"].iloc[-1]
        numbers[learner] = {"gap": gap, "value_in_training": safe, "value_at_failure_1": failing}
        findings.append(
            f"{learner}: after {BUDGETS[-1]:,} episodes the mean exact gap over {SEEDS} seeds is {gap:.3f}. An agent "
            f"earns {safe:.3f} as trained, and {failing:.3f} where winners always fail."
        )
    learning.set_xscale("log")
    best_return = final["value"].max()
    keep_in_proportion(learning, best_return)
    caption(learning, f"For scale, an agent's return is up to {best_return:.2f}.")
    extend_y_axis(deploying, 0.0, 1.1 * best_return)
    for axes in (learning, deploying):
        caption(axes, f"Means of {SEEDS} seeds, with the 95% confidence interval of each (Student's t).")
    tidy(learning, "episodes", "exact gap, under its own ball", "Learning")
    tidy(deploying, "chance that a winner fails", "an agent's return", f"Deployed after {BUDGETS[-1]:,} episodes")
    legend_below(figure, [learning, deploying])
    return Reproduction(figure, data, findings, numbers)


def _spread(lines: pd.DataFrame, x: str, y: str) -> pd.DataFrame:
    return with_interval(lines.pivot(index=x, columns="seed", values=y))
