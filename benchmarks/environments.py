"""The adapters: OpenSpiel's soccer, live learning in Gymnasium, and live certificates.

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
from common import fastest, heading, line, run_parts

import drmg
from drmg.adapters import from_gymnasium, from_openspiel, from_pettingzoo, to_pettingzoo
from drmg.training.episodes import episode_seed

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
    assert np.allclose(values, [-SOCCER_VALUE, SOCCER_VALUE], rtol=0, atol=1e-8)
    heading("Soccer, H = 10", "Seconds")
    line(f"{sweeps:g} sweeps of OpenSpiel's value iteration", theirs)
    line("`from_openspiel` and `solve`", seconds)


def frozen_lake():
    """Alone, the environment is given the same actions, episode by episode, and is seeded at each reset too."""
    import gymnasium

    heading("Environment", "Episodes", "Stepping alone, µs a step", "`learn`, µs a step", "Ratio")
    for name, horizon, episodes in (("4x4", 20, 3000), ("4x4", 20, 30_000), ("8x8", 100, 3000), ("8x8", 100, 20_000)):
        env = gymnasium.make("FrozenLake-v1", map_name=name)
        live = from_gymnasium(env, horizon=horizon, reward_range=(0, 1), live=True)
        learn = functools.partial(drmg.learn, live, drmg.TV(0.05), episodes=episodes)
        log = learn().log
        played = log.groupby("episode").action_agent.agg(list).tolist()

        def step_alone(env=env, played=played):
            for episode, actions in enumerate(played):
                env.reset(seed=episode_seed(0, episode))
                for action in actions:
                    env.step(action)

        alone, learning = np.array(fastest(step_alone, learn, repeats=1)) * 1e6 / len(log)
        line(f"FrozenLake {name}, H = {horizon}", episodes, alone, learning, learning / alone)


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
    heading("Task", "Live episodes", "Seconds", f"Mean return in {FRESH_EPISODES:,} fresh ones", "The most possible")
    line("lbforaging 3×3, TV(0.05)", run.episodes, seconds, earned / FRESH_EPISODES, best / FRESH_EPISODES)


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
    heading("Live game", "Runs ever false", "Checkpoints", "Median final certificate", "True gap")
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
        line(f"`{name}`, {ball!r}", f"{failed} of {SEEDS}", checked, *np.median(last, axis=0))


if __name__ == "__main__":
    run_parts(soccer, frozen_lake, foraging, certificates)
