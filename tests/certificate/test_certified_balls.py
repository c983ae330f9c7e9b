"""Certificates under extreme radii, a radius for each row, and balls written in Python."""

import numpy as np
import pytest
from cases import BALLS
from validity import Live, coins_case, negative

import drmg

COINS = coins_case(0).game


def assert_true(game, run, ball):
    truth = drmg.evaluate(game, run.policy, ball)
    assert (truth.gains <= run.certificate.gains).all()
    assert (truth.values >= run.certificate.values).all()
    return truth


@pytest.mark.parametrize("radius", [5e-324, 1e-300, 1e-40, 1e-18, 1e-12, 1e-6, 30, 1e6, 1e100, 1.7e308])
@pytest.mark.parametrize("kind", ["kl", "chi2"])
@pytest.mark.parametrize("facts", [{}, {"min_probability": 0.3}])
def test_an_extreme_radius_gives_a_true_and_close_guarantee(kind, radius, facts):
    ball = BALLS[kind](radius)
    run = drmg.learn(COINS, ball, episodes=20_000, **facts)
    truth = assert_true(COINS, run, ball)
    assert (truth.values - run.certificate.values).max() < 0.3


@pytest.mark.parametrize("kind", BALLS)
def test_each_row_is_bounded_under_its_own_radius(kind):
    ball = BALLS[kind](lambda step, state, joint_action: 0.4 * ((step + state + joint_action[0]) % 2))
    game = negative(0)
    log = drmg.play(game, episodes=20_000)
    assert_true(game, drmg.learn(Live(game), ball, episodes=300), ball)
    assert_true(game, drmg.learn_offline(log, ball, horizon=4, reward_range=(-1, 0), states=4), ball)
    assert_true(game, drmg.learn(game, ball, episodes=20_000), ball)
    run = drmg.learn(COINS, ball, episodes=20_000)
    assert (assert_true(COINS, run, ball).values - run.certificate.values).max() < 0.2


def test_an_untried_action_may_have_a_smaller_ball_than_the_spare_one():
    ball = drmg.TV(lambda step, state, joint_action: 0.0 if joint_action == (99,) else 1.0)
    learner = drmg.Learner(ball, actions=[range(100)], horizon=2, reward_range=(0, 1), states=2, fixed_rewards=True)
    for _ in range(500):
        learner.start("start")
        learner.observe(1, "end", terminated=True, action=[0])
    # Action 0 earns 1 and is then sent to the end. Action 99 may earn 1 twice.
    assert learner.certificate().gap >= 1


class Slip(drmg.Ball):
    moves_mass_freely = True
    depends_on_values_alone = True

    def worst_distribution(self, row, radius):
        return (1 - radius) * row.probabilities + radius * (np.arange(len(row.values)) == row.values.argmin())


@pytest.mark.parametrize("radius", [0.2, lambda step, state, joint_action: 0.2 * joint_action[1]])
def test_a_python_ball_gets_a_true_certificate_from_every_source(radius):
    game = negative(1)
    log = drmg.play(game, episodes=5000)
    built_in = drmg.Contamination(radius)
    assert_true(game, drmg.learn(Live(game), Slip(radius), episodes=100), built_in)
    assert_true(game, drmg.learn_offline(log, Slip(radius), horizon=4, reward_range=(-1, 0), states=4), built_in)
    run = drmg.learn(game, Slip(radius), episodes=20_000)
    assert (assert_true(game, run, built_in).values - run.certificate.values).max() < 0.4


def test_a_ball_that_wants_every_state_is_refused():
    class Everywhere(Slip):
        moves_mass_freely = False
        sees_every_state = True

    with pytest.raises(drmg.DrmgError, match="moves_mass_freely = True"):
        drmg.learn(COINS, Everywhere(0.1), episodes=10)
