"""Draws the README's figure."""

from pathlib import Path

import numpy as np

import drmg
from drmg.plots.style import COLORS, GREY, new_figure, save_figure, tidy

game, ball = drmg.load_game("intersection"), drmg.TV(0.1)
run, radii = drmg.learn(game, ball), np.linspace(0, 0.2, 21)
figure, (worth, proof) = new_figure(2)

policies = {"learned for TV 0.1": run.policy, "ordinary equilibrium": drmg.solve(game, drmg.TV(0)).policy}
for (label, policy), color in zip(policies.items(), COLORS, strict=False):
    worth.plot(radii, [drmg.evaluate(game, policy, drmg.TV(r)).values.mean() for r in radii], color, label=label)
worth.axvline(0.1, color=GREY, linewidth=0.8)
worth.set_xticks(radii[::5])
tidy(worth, "how far the world shifts (TV radius)", "worst-case value", "Robust play holds up")

history = run.history.iloc[1:]
proof.plot(history.episodes, history.certificate, COLORS[0], label="certificate")
proof.plot(history.episodes, history.gap, ".", color=GREY, label="true gap")
proof.set_xscale("log")
proof.set_yscale("symlog", linthresh=1e-2)
proof.set_ylim(-2e-3, 200)
tidy(proof, "episodes played", "most that an agent can gain", "The learner proves it")
save_figure(figure, Path(__file__).with_suffix(".png"))
