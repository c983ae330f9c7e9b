"""The adapters' targets: speed on OpenSpiel's soccer, live learning on lbforaging, and live certificates.

Run `python benchmarks/environments.py [soccer] [foraging] [certificates]`. It prints a Markdown table.
It needs the `test-all` and `peers` extras.
"""

import contextlib
import functools
import itertools
import statistics
import sys
import time
from unittest import mock

import numpy as np

import drmg
from drmg.adapters import from_gymnasium, from_openspiel, from_pettingzoo, to_pettingzoo

SOCCER_HORIZON = 10
SOCCER_VALUE = 0.43638483
FORAGING_HORIZON = 5
FORAGING_EPISODES = 3_000
FRESH_EPISODES = 1_000
SEEDS = 40
CERTIFIED_EPISODES = 1_000


def cpu_seconds(work):
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def soccer():
    import pyspiel

    source = pyspiel.load_game("markov_soccer")

    def ours():
        game = from_openspiel(source, horizon=SOCCER_HORIZON)
        plan = drmg.solve(game, drmg.TV(0))
        return sorted(plan.values_at(0, game.states[start])[0] for start in np.flatnonzero(game.initial)), game

    values, game = ours()  # This first call also loads the compiled kernels.
    seconds = statistics.median(cpu_seconds(ours)[0] for _ in range(5))
    theirs, sweeps = openspiel_sweeps(source, len(game.states) - len(game.terminal))
    exact = np.allclose(values, [-SOCCER_VALUE, SOCCER_VALUE], rtol=0, atol=1e-8)
    yield "Soccer, H = 10: values at the two starts", f"{values[0]:.8f}, {values[1]:.8f}", f"∓{SOCCER_VALUE}", exact
    yield (
        f"Soccer: tabulate, check the key and solve, against {sweeps:g} sweeps of OpenSpiel's value iteration",
        f"{seconds:.2f} s against {theirs:.0f} s: {theirs / seconds:.0f}×",
        "100×",
        theirs >= 100 * seconds,
    )


def openspiel_sweeps(source, states):
    """OpenSpiel's time for as many sweeps as the horizon has steps. Left to converge, it would only take longer."""
    from open_spiel.python.algorithms import lp_solver, value_iteration

    solved = 0
    solve = lp_solver.solve_zero_sum_matrix_game

    def counted(stage):
        nonlocal solved
        if solved == SOCCER_HORIZON * states:
            raise StopIteration
        solved += 1
        return solve(stage)

    def sweep():
        with mock.patch.object(lp_solver, "solve_zero_sum_matrix_game", counted), contextlib.suppress(StopIteration):
            value_iteration.value_iteration(source, depth_limit=-1, threshold=1e-6, cyclic_game=True)

    sys.setrecursionlimit(100_000)  # It lists the states depth first.
    return cpu_seconds(sweep)[0], solved / states


@functools.cache
def can_forage(players, food, steps):
    """Whether both players can stand beside the food and load it in time, by search over lbforaging's rules."""
    if steps == 0:
        return False
    if all(abs(row - food[0]) + abs(column - food[1]) == 1 for row, column in players):
        return True
    moves = (0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)
    free = set(itertools.product(range(3), repeat=2)) - {food}
    reach = [free & {(row + down, column + right) for down, right in moves} for row, column in players]
    return any(can_forage(pair, food, steps - 1) for pair in itertools.product(*reach) if pair[0] != pair[1])


def foraging():
    from lbforaging.foraging import ForagingEnv

    levels = {"min_player_level": 1, "max_player_level": 1, "min_food_level": 1, "max_food_level": None}
    env = ForagingEnv(2, **levels, field_size=(3, 3), max_num_food=1, sight=3, max_episode_steps=50, force_coop=True)
    live = from_gymnasium(env, horizon=FORAGING_HORIZON, reward_range=(0, 1))
    seconds, run = cpu_seconds(lambda: drmg.learn(live, drmg.TV(0.05), episodes=FORAGING_EPISODES, seed=0))
    rng = np.random.default_rng(0)
    earned = 0.0
    best = 0
    for episode in range(FRESH_EPISODES):
        observation, _ = env.reset(seed=2**31 + episode)  # Learning uses only smaller seeds.
        players = tuple(tuple(map(int, player.position)) for player in env.players)
        # The food pays 1 in all. A player who starts in the middle leaves no room for it.
        best += any(can_forage(players, tuple(food), FORAGING_HORIZON) for food in np.argwhere(env.field).tolist())
        for step in range(FORAGING_HORIZON):
            joint = run.policy.act(step, live.key(observation), rng, default=(0, 0))
            observation, rewards, terminated, _, _ = env.step(live.env_action(joint))
            earned += sum(rewards)
            if terminated:
                break
    yield (
        f"lbforaging 3×3, TV 0.05, {run.episodes:,} live episodes ({seconds:.0f} s): "
        f"mean return in {FRESH_EPISODES:,} fresh ones",
        f"{earned / FRESH_EPISODES:.3f} of a possible {best / FRESH_EPISODES:.3f}: {earned / best:.1%}",
        "95%",
        earned >= 0.95 * best,
    )


def live_checkpoints(game, ball, seed):
    """The policy and its certificate at each review of a learner that only plays the exported game."""
    live = from_pettingzoo(
        to_pettingzoo(game), horizon=game.horizon, reward_range=(game.reward.min(), game.reward.max())
    )
    learner = drmg.Learner(ball, live, seed=seed)
    for episode in range(CERTIFIED_EPISODES):
        seen = live.reset(seed * CERTIFIED_EPISODES + episode)
        learner.start(seen.state, seen.legal)
        while not learner.episode_over:
            seen = live.step(learner.act())
            learner.observe(
                seen.rewards, seen.state, terminated=seen.terminated, truncated=seen.truncated, legal=seen.legal
            )
        if learner.episodes in (learner.next_review, CERTIFIED_EPISODES):
            yield learner.policy, learner.certificate()


def certificates():
    cases = [
        ("random:states=3,actions=2x2,horizon=3", drmg.TV(0.1)),
        ("random:states=4,actions=2x2,horizon=3,terminal=true", drmg.KL(0.1)),
        ("intersection", drmg.TV(0.05)),
    ]
    for name, ball in cases:
        game = drmg.load_game(name)
        failed = 0
        checked = 0
        last = []
        for seed in range(SEEDS):
            valid = []
            for policy, certificate in live_checkpoints(game, ball, seed):
                truth = drmg.evaluate(game, policy, ball)
                valid.append(truth.gap <= certificate.gap + 1e-9 and (truth.values >= certificate.values - 1e-9).all())
            failed = failed + (not all(valid))
            checked = checked + len(valid)
            last.append((certificate.gap, truth.gap))
        bound, gap = np.median(last, axis=0)
        yield (
            f"Live certificates on `{name}`, {ball!r}: runs with any wrong checkpoint",
            f"{failed} of {SEEDS} ({checked} checkpoints; median final bound {bound:.3g}, true gap {gap:.3g})",
            "at most 5%",
            failed <= 0.05 * SEEDS,
        )


def main():
    parts = {part.__name__: part for part in (soccer, foraging, certificates)}
    print("| Check | Measured (CPU time) | Target | Met |\n|---|---|---|---|")
    for name in sys.argv[1:] or parts:
        for check, measured, target, met in parts[name]():
            print(f"| {check} | {measured} | {target} | {'yes' if met else 'no'} |", flush=True)


if __name__ == "__main__":
    main()
