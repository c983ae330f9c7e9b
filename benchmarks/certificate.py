"""The certified learner against the truth: validity, episodes, real size and regret."""

import itertools
import time
import warnings

import numpy as np
from common import heading, line, one_thread, run_parts, soccer

# isort: split
import pytest
from cases import BALLS, NOTIONS
from validity import NOISY_SCENARIOS, SCENARIOS, ever_false, narrow_intervals, shrink_sets

import drmg
from drmg.model.errors import ContradictionError, DrmgWarning

REFERENCE_BALLS = (drmg.TV(0.1), drmg.KL(0.1))


def reference_game(seed, ball):
    return drmg.load_game("random", seed=seed, terminal=ball.moves_mass_freely)


def count_runs(scenario, repeats):
    """Runs, checkpoints, and runs that were ever false."""
    settings = list(itertools.product(range(repeats), BALLS, NOTIONS))
    checkpoints = false = 0
    for seed, (_, kind, notion) in enumerate(settings):
        try:
            found = scenario(seed, kind, notion)
        except ContradictionError:  # every declared fact is true, so this counts as a false statement
            false += 1
            continue
        checkpoints += len(found)
        false += ever_false(found)
    return len(settings), checkpoints, false


def caught(scenario, sabotage):
    with pytest.MonkeyPatch.context() as patch:
        sabotage(patch)
        runs, _, false = count_runs(scenario, 1)
    return np.array([false, runs])


def validity():
    warnings.simplefilter("ignore", DrmgWarning)  # policies are silent in states that play never reached
    sabotages = "With sets 1,000× too small", "With reward intervals 10× too narrow"
    heading("Scenario, under 5 balls × 3 notions", "Runs", "Checkpoints", "Runs ever false", *sabotages)

    def show(name, honest, *catches):
        line(name, *honest, *(f"{false} of {runs}" if runs else "" for false, runs in catches))

    results = []
    for name, scenario in SCENARIOS.items():
        narrowed = caught(scenario, narrow_intervals) if name in NOISY_SCENARIOS else np.zeros(2, int)
        results.append((count_runs(scenario, 2), caught(scenario, shrink_sets), narrowed))
        show(name, *results[-1])
    show("all", *(np.sum(column, axis=0) for column in zip(*results, strict=True)))


def episodes_to_certify(seed, ball):
    run = drmg.learn(reference_game(seed, ball), ball, target_gap=0.25, seed=seed, judge=False)
    assert run.stopped == "target"
    return run.episodes


def episodes():
    heading("Ball", "Games", "Median episodes to a certificate of 0.25", "Quartiles", "Most")
    for ball in REFERENCE_BALLS:
        needed = [episodes_to_certify(seed, ball) for seed in range(100)]
        low, median, high = np.percentile(needed, [25, 50, 75])
        line(repr(ball), len(needed), median, f"{low:,.0f} to {high:,.0f}", max(needed))


def published_bonus():
    heading("Ball", "Game", "Certified to 0.25 after", "f-MORNAVI's width, constants 1, after 1,000× that")
    for ball, seed in itertools.product(REFERENCE_BALLS, range(2)):
        needed = episodes_to_certify(seed, ball)
        run = drmg.learn(reference_game(seed, ball), ball, algorithm="mornavi", episodes=1000 * needed, judge=False)
        line(repr(ball), seed, needed, run.history.width.min())


def real_size():
    game = soccer(8)
    ball = drmg.TV(0.05)
    drmg.learn(game, ball, episodes=10)
    heading("Declared", "Seed", "Episodes to a certificate of 0.1", "Seconds", "True gap then", "True gap at 100,000")
    for least, seed in itertools.product((0.25, None), range(3)):
        settings = {"min_probability": least, "seed": seed, "judge": False}
        start = time.perf_counter()
        run = drmg.learn(game, ball, target_gap=0.1, episodes=3_000_000, **settings)
        seconds = time.perf_counter() - start
        early = drmg.learn(game, ball, episodes=100_000, **settings)
        assert run.stopped == "target"
        gaps = [drmg.evaluate(game, each.policy, ball).gap for each in (run, early)]
        line(f"min_probability={least}" if least else "nothing", seed, run.episodes, seconds, *gaps)


def regret():
    scales = (1e-5, 1e-4, 3e-4, 1e-3, 3e-3)
    columns = [f"f-MORNAVI, {scale:g}" for scale in scales]
    heading("Ball", 'objective="regret"', *columns, "f-MORNAVI, best for each game", "Games won")
    for ball in REFERENCE_BALLS:
        rivals = [{"algorithm": "mornavi", "stationary": True, "bonus_scale": scale} for scale in scales]
        regrets = np.zeros((8, 1 + len(rivals)))
        for seed, (column, settings) in itertools.product(range(8), enumerate([{"objective": "regret"}, *rivals])):
            run = drmg.learn(reference_game(seed, ball), ball, episodes=100_000, seed=seed, **settings)
            regrets[seed, column] = run.history.regret.iloc[-1]
        best = regrets[:, 1:].min(axis=1)
        line(repr(ball), *regrets.mean(axis=0), best.mean(), f"{(regrets[:, 0] <= best).sum()} of {len(best)}")


if __name__ == "__main__":
    one_thread()
    run_parts(validity, episodes, published_bonus, real_size, regret)
