"""The fitted learner with default settings, on one core. Seconds are CPU time, and include the evidence."""

import contextlib
import sys
import time
import warnings
from dataclasses import replace

import numpy as np
from common import heading, line, one_thread, run_parts
from continuous_problems import mean_return, ridge

import drmg
from drmg.adapters import from_gymnasium, from_openspiel, from_pettingzoo

SEEDS = range(5)
ORDINARY = drmg.KL(0)


def timed(world, ball, **settings):
    start = time.process_time()
    run = drmg.learn(world, ball, algorithm="fitted", judge=False, **settings)
    return run, time.process_time() - start


def ponds():
    """The guarantees are of four sets of fresh episodes for each policy."""
    world, grid = drmg.load_game("ponds"), drmg.load_game("ponds", grid=31)
    gaps = "Uniform play's gap, %", "The ordinary equilibrium's", "Fitted", "Gain found"
    heading("Ball", *gaps, "Values, % of the exact solver's", "Seconds", "Guarantee, % of the truth", "False")
    for ball in (drmg.TV(0.1), drmg.KL(0.1)):
        best = drmg.solve(grid, ball).values
        plain = drmg.Policy.uniform(grid.layout), drmg.solve(grid, ORDINARY).policy
        others = [100 * each.gap / each.values.min() for each in (drmg.evaluate(grid, own, ball) for own in plain)]
        found, shares = [], []
        for seed in SEEDS:
            run, seconds = timed(world, ball, seed=seed)
            truth = drmg.evaluate(grid, run.policy, ball)
            gains = np.array([truth.gap, run.gains_found.values.max()]) / truth.values.min()
            found.append([*(100 * gains), 100 * (truth.values / best).min(), seconds])
            for trial in range(4):
                proof = drmg.certify(world, run.policy, ball, episodes=5000, seed=trial, fixed_rewards=True)
                shares.append(proof.values / truth.values)
        false = f"{(np.max(shares, axis=1) > 1).sum()} of {len(shares)}"
        line(repr(ball), *others, *np.median(found, axis=0), 100 * np.median(np.min(shares, axis=1)), false)


def from_a_log():
    """The plain way rounds the stocks, counts the outcomes, and solves that table."""
    world, grid, ball = drmg.load_game("ponds"), drmg.load_game("ponds", grid=31), drmg.KL(0.1)
    terms = {"horizon": world.horizon, "reward_range": (0, 1)}
    best = drmg.solve(grid, ball).values

    class Rounded(drmg.Policy):
        def __init__(self, table):
            self.table, self.horizon, self.agents = table, table.horizon, table.agents

        def play_at(self, step, state):
            return self.table.distribution(step, cell(state), default=("feed", "feed"))

    def cell(stocks):
        return None if stocks is None else tuple(round(8 * stock) for stock in stocks)

    heading("Episodes of random play", "Learner", "Gap, % of the best value", "Values, % of the best")
    for episodes in (300, 3000):
        found = {"Fitted": [], "Rounded to 9 × 9, counted and solved": []}
        for seed in range(3):
            log = drmg.play(world, episodes=episodes, seed=seed)
            rounded = log.assign(state=log.state.map(cell), next_state=log.next_state.map(cell))
            counted = drmg.MarkovGame.from_log(rounded, horizon=world.horizon, noisy_rewards=True)
            policies = drmg.learn_offline(log, ball, **terms).policy, Rounded(drmg.solve(counted, ball).policy)
            for figures, policy in zip(found.values(), policies, strict=True):
                truth = drmg.evaluate(grid, policy, ball)
                figures.append([100 * truth.gap / best.min(), 100 * (truth.values / best).min()])
        for name, figures in found.items():
            line(episodes, name, *np.median(figures, axis=0))


def soccer_by_coordinates():
    import pyspiel

    def numbers(pitch):
        if pitch == "end":
            return pitch
        cells = pitch.replace("\n", "")
        ball = next(cells.index(mark) for mark in "ABO" if mark in cells)
        places = cells.lower().index("a"), cells.lower().index("b"), ball
        return (*(part for place in places for part in divmod(place, 5)), int("A" in cells), int("B" in cells))

    game = from_openspiel(pyspiel.load_game("markov_soccer"), horizon=10)
    return replace(game, layout=replace(game.layout, states=tuple(map(numbers, game.states))))


def soccer():
    game, ball = soccer_by_coordinates(), drmg.KL(0.1)
    heading("Steps", "Uniform play's gap", "Median gap", "Each seed's", "Seconds")
    uniform = drmg.evaluate(game, drmg.Policy.uniform(game.layout), ball).gap
    for steps in (50_000, 150_000, 300_000):
        runs, seconds = zip(*(timed(game, ball, seed=seed, steps=steps) for seed in SEEDS), strict=True)
        gaps = [drmg.evaluate(game, run.policy, ball).gap for run in runs]
        line(steps, uniform, np.median(gaps), listed(gaps, ".2f"), np.median(seconds))


def listed(figures, form):
    return ", ".join(format(each, form) for each in figures)


def played(name, make, ball, episodes, **settings):
    runs, seconds = zip(*(timed(make(), ball, seed=seed, **settings) for seed in SEEDS), strict=True)
    returns = [mean_return(make(), run.policy, episodes) for run in runs]
    line(name, mean_return(make(), None, episodes), np.median(returns), listed(returns, ".3g"), np.median(seconds))


def foraging():
    import gymnasium

    with contextlib.redirect_stdout(sys.stderr):
        import lbforaging  # noqa: F401

    def make():
        env = gymnasium.make("Foraging-5x5-2p-1f-v3", disable_env_checker=True)
        return from_gymnasium(env, horizon=50, reward_range=(0, 1))

    heading("Task", "Random play", "Median return", "Each seed's", "Seconds")
    for ball in (ORDINARY, drmg.KL(0.1)):
        played(f"lbforaging 5×5, {ball!r}", make, ball, 300)


def spread():
    from mpe2 import simple_spread_v4

    def make():
        return from_pettingzoo(simple_spread_v4.parallel_env(), horizon=25, reward_range=(-6, 0))

    heading("Task", "Random play", "Median return", "Each seed's", "Seconds")
    played("MPE `simple_spread`", make, ORDINARY, 100)


def cartpole():
    """PPO is tested every 2,048 steps with its likeliest actions, and stops at its first pass."""
    import gymnasium
    from stable_baselines3 import PPO
    from stable_baselines3.common.evaluation import evaluate_policy

    def make():
        return from_gymnasium(gymnasium.make("CartPole-v1"), horizon=500, reward_range=(0, 1))

    heading("Learner", "Steps", "Seeds at 475", "Each seed's", "Seconds")
    needed, seconds = [], []
    for seed in SEEDS:
        peer, spent = PPO("MlpPolicy", "CartPole-v1", seed=seed), 0.0
        while not spent or evaluate_policy(peer, gymnasium.make("CartPole-v1"), 10)[0] < 475:
            start = time.process_time()
            peer.learn(2048, reset_num_timesteps=False)
            spent += time.process_time() - start
        needed.append(peer.num_timesteps)
        seconds.append(spent)
    line("PPO", np.median(needed), "5 of 5", listed(needed, ","), np.median(seconds))
    for steps in (int(np.median(needed)) // 2, 50_000):
        runs, seconds = zip(*(timed(make(), ORDINARY, seed=seed, steps=steps) for seed in SEEDS), strict=True)
        returns = np.array([mean_return(make(), run.policy, 10) for run in runs])
        line("Fitted", steps, f"{(returns >= 475).sum()} of 5", listed(returns, ".0f"), np.median(seconds))


def noise():
    ball = drmg.KL(0.1)
    variants = {f"gusts of {gusts}": ridge(gusts) for gusts in (0.075, 0.1)}
    tables = []
    for seed in SEEDS:
        robust, ordinary = (timed(ridge(), each, seed=seed, evidence=0)[0].policy for each in (ball, ORDINARY))
        result = drmg.stress(ridge(), robust, ball, variants=variants, ordinary=ordinary, episodes=1000)
        tables.append(result.table.set_index(["variant", "policy"]))
    heading("Ridge", "Robust", "Radius 0", "Seeds where robust is ahead beyond the interval", "Behind")
    for name in ["as it is", *variants]:
        values = [np.median([table.value[name, kind] for table in tables]) for kind in ("given", "ordinary")]
        differences = [table.loc[name, "difference"] for table in tables]
        line(name, *values, sum(each.low > 0 for each in differences), sum(each.high < 0 for each in differences))


if __name__ == "__main__":
    one_thread()
    warnings.simplefilter("ignore")
    timed(ridge(), drmg.KL(0.1), steps=500)
    run_parts(ponds, from_a_log, soccer, foraging, spread, cartpole, noise)
