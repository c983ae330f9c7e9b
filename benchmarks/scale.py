"""Games over counts and linear games: agreement with the tabular core, speed, memory and episodes."""

import itertools
import resource
import sys
import time

import numpy as np
from common import fastest, heading, line, run_parts

# isort: split
from cases import BALLS
from count_cases import SHAPES, random_case
from validity import ever_false, simulated

import drmg
from drmg.model.problem import Problem

BALL = drmg.TV(0.1)


def difference(one, other):
    return max(np.abs(one.values - other.values).max(), np.abs(one.gains - other.gains).max())


def counts():
    heading("Congestion: 3 actions, 10 states, H = 10, TV 0.1", "Measured")
    for agents in (50, 20):
        game = drmg.load_game("congestion", agents=agents)
        gap = drmg.evaluate(game, drmg.Policy.uniform(game.layout), BALL).gap
        line(f"{agents} agents: the uniform policy's gap, % of the range", share(game, gap))

    def from_nothing(notion):
        game = drmg.load_game("congestion", agents=50)
        assert drmg.evaluate(game, drmg.solve(game, BALL, notion).policy, BALL, notion).gap < 1e-8

    game = drmg.load_game("congestion", agents=20)
    for notion in ("cce", "ce"):
        name = notion.upper()
        line(f"50 agents, {name}: seconds to build, solve and evaluate", *fastest(lambda n=notion: from_nothing(n)))
        unlearned = drmg.learn(game, BALL, episodes=1, equilibrium=notion).certificate.gap
        began = time.perf_counter()
        run = drmg.learn(game, BALL, target_gap=0.05 * Problem.of_game(game).return_range, equilibrium=notion)
        line(f"20 agents, {name}: seconds to learn", time.perf_counter() - began)
        line(f"20 agents, {name}: episodes", run.episodes)
        line(f"20 agents, {name}: certificate after one episode, % of the range", share(game, unlearned))
        line(f"20 agents, {name}: final certificate, % of the range", share(game, run.certificate.gap))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    line("Peak memory of the whole process, MB", peak / 1e6)


def share(game, gap):
    return 100 * gap / Problem.of_game(game).return_range


def agreement():
    heading("Values and gains, under 5 balls, CCE and CE", "Largest difference")
    settings = list(itertools.product([ball(0.1) for ball in BALLS.values()], ("cce", "ce")))
    worst = 0.0
    for name, agents, (ball, notion) in itertools.product(("congestion", "channel"), range(2, 6), settings):
        game = drmg.load_game(name, agents=agents)
        for policy in (drmg.solve(game, ball, notion).policy, drmg.Policy.uniform(game.layout)):
            written = drmg.evaluate(game.by_joint_action(), policy.by_joint_action(), ball, notion)
            worst = max(worst, difference(drmg.evaluate(game, policy, ball, notion), written))
    line("By counts against by joint action, 2 to 5 agents", worst)
    worst = 0.0
    for seed, (ball, notion) in enumerate(settings):
        rng = np.random.default_rng(seed)
        factors = rng.dirichlet(np.ones(10), 90)
        rewards = rng.random((2, 10, 3, 3))
        game = drmg.LinearGame(np.eye(90).reshape(10, 3, 3, 90), rewards, factors, actions=[range(3)] * 2, horizon=5)
        table = drmg.MarkovGame.from_arrays(factors.reshape(10, 3, 3, 10), rewards, horizon=5)
        joint = rng.dirichlet(np.ones(9), (5, 10)).reshape(5, 10, 3, 3)
        worst = max(worst, difference(*(drmg.evaluate(each, joint, ball, notion) for each in (game, table))))
    line("One-hot features against the tabular game", worst)


def validity():
    heading("Certificates over counts, at 95%", "Runs", "Checkpoints", "Runs ever false")
    scenario = simulated(lambda seed: random_case(seed, SHAPES[seed % len(SHAPES)]).game)
    settings = enumerate(itertools.product(range(20), BALLS.values(), ("cce", "ce")))
    runs = [list(scenario(seed, ball(0.1), notion, 3000)) for seed, (_, ball, notion) in settings]
    line(
        "Random games of 2 to 5 agents, 5 balls, CCE and CE", len(runs), sum(map(len, runs)), sum(map(ever_false, runs))
    )


def linear():
    """The episodes are where the mean exact gap over the games last crosses each level, on logarithmic axes."""
    budgets = 2 ** np.arange(3, 12)
    levels = (0.03, 0.01, 0.003)
    games = 6
    needs = [f"Episodes to {level}" for level in levels]
    heading("States, with 10 features", "Uniform policy's gap", *needs, f"Seconds for {budgets[-1]:,} episodes")
    found = []
    for states in (100, 3_000, 100_000):
        gaps = np.zeros(len(budgets))
        uniform = 0.0
        seconds = 0.0
        for seed in range(games):
            game = drmg.load_game("random-linear", states=states, seed=seed)
            uniform += drmg.evaluate(game, drmg.Policy.uniform(game.layout), BALL).gap / games
            for place, episodes in enumerate(budgets):
                began = time.perf_counter()
                run = drmg.learn(game, BALL, episodes=episodes, seed=seed, judge=False)
                seconds += (time.perf_counter() - began) / games * (episodes == budgets[-1])
                gaps[place] += drmg.evaluate(game, run.policy, BALL).gap / games
        found.append([crossing(budgets, gaps, level) for level in levels])
        line(states, uniform, *found[-1], seconds)
    line("Largest ÷ smallest", "", *(np.max(found, axis=0) / np.min(found, axis=0)), "")


def crossing(budgets, gaps, level):
    above = np.flatnonzero(gaps > level)
    if not len(above) or above[-1] == len(gaps) - 1:
        sys.exit(f"the gaps {gaps} do not cross {level} within the budgets")
    pair = [above[-1] + 1, above[-1]]
    return float(np.exp(np.interp(np.log(level), np.log(gaps[pair]), np.log(budgets[pair]))))


if __name__ == "__main__":
    run_parts(counts, agreement, validity, linear)
