"""Draws the README's figure. Run it from the project's folder, as `python -m docs.figures.overview`."""

from pathlib import Path

import numpy as np

import drmg
from drmg.plots.style import COLORS, GREY, legend_below, new_figure, save_figure, tidy
from examples import carts

advice = drmg.recommend(carts.model, "examples/carts.csv")
policies = {"present policy": advice.present, "recommended policy": advice.candidate}
estimates = advice.decision.present, advice.decision.candidate
figure, (worth, evidence) = new_figure(2)
figure.set_size_inches(9.6, 3.2)


def totals(aisle):
    game = aisle.estimate(draws=200_000)
    return [drmg.evaluate(game, policy, drmg.TV(0)).values.sum() for policy in policies.values()]


chances = np.linspace(0.01, 0.6, 13)
curves = np.transpose([totals(carts.aisle(chance)) for chance in chances])
for label, curve, color in zip(policies, curves, COLORS[1::-1], strict=True):
    worth.plot(chances, curve, color, label=label)
for chance, name in ((0.1, "the model"), (0.4, "the real aisle")):
    worth.axvline(chance, color=GREY, linewidth=0.8)
    worth.text(chance + 0.01, 3, name, color=GREY)
worth.set_ylim(0, 50)
tidy(worth, "chance of a jam when both go fast", "return of both carts", "The model is wrong")

for place, (estimate, color) in enumerate(zip(estimates, COLORS[1::-1], strict=True)):
    evidence.bar(place, estimate.values[-1], 0.5, color=color, alpha=0.6)
    evidence.vlines(place, estimate.low[-1], estimate.high[-1], "black", label="95% interval")
evidence.plot([0.1, 1.1], totals(carts.real), "kD", label="truth")
evidence.set_xticks([0, 1], list(policies))
evidence.set(xlim=(-0.7, 1.7), ylim=(0, 50))
tidy(evidence, "", "estimated return", "40 logged episodes show it")
legend_below(figure, [worth, evidence], columns=4)
save_figure(figure, Path(__file__).with_suffix(".png"))
