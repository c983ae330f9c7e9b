"""The three algorithms that learn from a log."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import drmg

ALGORITHMS = ("certified", "p2m2po", "rtz-vi-lcb")
BALLS = [(name, kind) for name in ALGORITHMS for kind in (drmg.TV, drmg.KL) if (name, kind) != ("rtz-vi-lcb", drmg.KL)]


def learned(game, ball, episodes, seed=0, **settings):
    span = game.reward.min(), game.reward.max()
    log = drmg.play(game, episodes=episodes, seed=seed)
    return drmg.learn_offline(log, ball, horizon=game.horizon, reward_range=span, **settings).policy


def bandit(**rewards):
    pulls = [(action, reward) for action, paid in rewards.items() for reward in paid]
    frame = pd.DataFrame(pulls, columns=["action", "reward"])
    return frame.assign(episode=frame.index, step=0, state="s", next_state="s")


@pytest.mark.parametrize(("algorithm", "kind"), BALLS)
@pytest.mark.parametrize("name", ["random:seed=5", "random:agents=3,actions=2,seed=6,terminal=true"])
def test_the_gap_falls_as_the_log_grows(algorithm, kind, name):
    game = drmg.load_game(name)
    ball = kind(0.1)
    small, large = (
        np.mean([drmg.evaluate(game, learned(game, ball, n, seed, algorithm=algorithm), ball).gap for seed in range(3)])
        for n in (100, 20_000)
    )
    assert large < 0.03 < 0.3 < drmg.evaluate(game, drmg.Policy.uniform(game.layout), ball).gap
    assert large < small / 5


@pytest.mark.parametrize("algorithm", ["p2m2po", "rtz-vi-lcb"])
def test_the_theory_constants_need_more_data_but_get_there(algorithm):
    game = drmg.load_game("random", actions=2, horizon=3, seed=1)
    ball = drmg.TV(0.1)
    few, many = (learned(game, ball, n, algorithm=algorithm, constants="theory") for n in (500, 200_000))
    gaps = [drmg.evaluate(game, each, ball).gap for each in (few, many, learned(game, ball, 500, algorithm=algorithm))]
    assert gaps[1] < 0.03
    assert gaps[2] < gaps[0]


@pytest.mark.parametrize(("algorithm", "kind"), BALLS)
def test_the_ball_changes_the_choice(algorithm, kind):
    log = bandit(risky=[1, 1, 1, 0] * 1000, safe=[0.6] * 4000)
    for radius, best in ((0.0, "risky"), (0.3, "safe")):
        run = drmg.learn_offline(log, kind(radius), horizon=1, reward_range=(0, 1), algorithm=algorithm)
        assert run.policy.act(0, "s") == (best,)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("known", [[0] * 100, [1, 0, 0, 0] * 25])
@pytest.mark.parametrize("order", [1, -1])
def test_missing_data_and_one_lucky_try_attract_nobody(algorithm, known, order):
    settings = {"horizon": 1, "reward_range": (0, 1), "actions": [["untried", "known", "lucky"][::order]]}
    run = drmg.learn_offline(bandit(known=known, lucky=[1]), drmg.TV(0.05), algorithm=algorithm, **settings)
    assert run.policy.act(0, "s") == ("known",)


def zero_sum_game():
    rng = np.random.default_rng(4)
    transitions = rng.dirichlet(np.full(4, 0.3), (4, 2, 3))
    rewards = rng.uniform(-1, 1, (4, 2, 3))
    return drmg.MarkovGame.from_arrays(transitions, [rewards, -rewards], horizon=3), transitions, rewards


def robust(transitions, values, radius):
    """TV's dual."""
    return np.max([transitions @ np.minimum(values, x) - radius * (x - values.min()) for x in values], axis=0)


def matrix_value(payoff):
    rows, columns = payoff.shape
    bounds = [(0, None)] * rows + [(None, None)]
    limit = np.column_stack([-payoff.T, np.ones(columns)])
    return -linprog([0] * rows + [-1], limit, np.zeros(columns), [[1] * rows + [0]], [1], bounds).fun


@pytest.mark.parametrize("radius", [0.0, 0.4])
def test_the_zero_sum_form_holds_each_agent_to_its_robust_minimax_value(radius):
    (game, transitions, rewards) = zero_sum_game()
    ball = drmg.TV(radius)
    minimax = []
    for own, axes in ((rewards, (0, 1, 2)), (-rewards, (0, 2, 1))):
        values = np.zeros(4)
        for _ in range(3):
            payoffs = (own + robust(transitions, values, radius)).transpose(axes)
            values = np.array([matrix_value(payoff) for payoff in payoffs])
        minimax.append(values[0])

    def excess(policy):
        check = drmg.evaluate(game, policy, ball, "nash")
        return (check.values + check.gains - minimax).max()

    for stationary in (True, False):
        policy = learned(game, ball, 100_000, algorithm="rtz-vi-lcb", zero_sum=True, stationary=stationary)
        assert -1e-9 < excess(policy) < 0.02
    assert excess(drmg.Policy.uniform(game.layout)) > 0.3


def test_unfit_balls_and_logs_are_refused():
    game = drmg.load_game("random")
    with pytest.raises(drmg.DrmgError, match="takes only TV balls"):
        learned(game, drmg.KL(0.1), 10, algorithm="rtz-vi-lcb")
    with pytest.raises(drmg.DrmgError, match="do not sum to 0"):
        learned(game, drmg.TV(0.1), 10, algorithm="rtz-vi-lcb", zero_sum=True)
