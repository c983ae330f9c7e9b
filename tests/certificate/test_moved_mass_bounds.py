"""A guarantee covers a world in which the walker slips off the cliff and pays for it."""

import judges
import numpy as np
import pytest
from cases import BALLS
from validity import Live, cliff_case

import drmg

CLIFF = cliff_case(0, stumble=0.0)
KNOWN = {"horizon": 5, "reward_range": (-20, -1), "states": 5}
# Three steps, each of which falls with probability 0.1.
SLIPPERY_VALUE = (0.9 * -1 + 0.1 * -20) * (1 + 0.9 + 0.81)


def simulator():
    def draw(states, actions, rng):
        following = np.where(actions[:, 0] == 1, 4, states + 1)
        return following, np.where(following == 4, -20.0, -1.0)

    return drmg.Simulator(draw, states=5, actions=[[0, 1]], horizon=5, reward_range=(-20, -1), terminal=[3, 4])


SOURCES = {
    "game": lambda ball, **facts: drmg.learn(CLIFF.game, ball, episodes=20_000, **facts),
    "game, by step": lambda ball: drmg.learn(CLIFF.game, ball, episodes=20_000, stationary=False),
    "draws from the game": lambda ball: drmg.learn_generative(CLIFF.game, ball, samples=50_000),
    "simulator": lambda ball, **facts: drmg.learn_generative(simulator(), ball, samples=50_000, **facts),
    "live": lambda ball, **facts: drmg.learn(Live(CLIFF.game), ball, episodes=1500, states=5, **facts),
    "log": lambda ball, **facts: drmg.learn_offline(drmg.play(CLIFF.game, episodes=20_000), ball, **KNOWN, **facts),
}


@pytest.mark.parametrize("kind", ["tv", "contamination"])
@pytest.mark.parametrize("source", SOURCES)
def test_the_guarantee_pays_for_the_fall(source, kind):
    run = SOURCES[source](BALLS[kind](0.1))
    joint = judges.joint_of(CLIFF, run.policy)
    slipping = min(judges.values_in(world, CLIFF, joint)[0] for world in judges.slipping_worlds(CLIFF, kind, 0.1))
    assert slipping == pytest.approx(SLIPPERY_VALUE, abs=0.01)
    assert run.certificate.values[0] <= SLIPPERY_VALUE


@pytest.mark.parametrize("source", ["game", "draws from the game"])
def test_a_learner_that_is_told_the_table_closes_on_the_truth_and_says_what_it_was_told(source):
    certificate = SOURCES[source](drmg.TV(0.1)).certificate
    assert certificate.values[0] > SLIPPERY_VALUE - 0.3
    assert "reward table" in " ".join(certificate.assumptions)


@pytest.mark.parametrize("source", ["simulator", "live", "log"])
def test_only_a_declared_fact_lets_a_slip_go_unpaid_and_the_sentence_names_it(source):
    certificate = SOURCES[source](drmg.TV(0.1), fixed_rewards=True).certificate
    assert certificate.values[0] > SLIPPERY_VALUE + 1
    assert "rewards depend on the state and actions alone" in certificate.statement


def test_a_log_covers_a_reward_that_was_given_only_at_probability_0():
    transitions = np.array([[[1.0, 0.0]], [[0.0, 1.0]]])
    rewards = np.array([[1.0, -9.0], [0.0, 0.0]]).reshape(1, 1, 2, 1, 2)
    game = drmg.MarkovGame.from_arrays(transitions, rewards, horizon=1, terminal=[1])
    log = drmg.play(game, episodes=5000)
    facts = {"horizon": 1, "reward_range": (-9, 1), "min_probability": 1}
    assert -0.1 < drmg.learn_offline(log, drmg.TV(0.1), **facts).certificate.values[0] <= 0.9 * 1 + 0.1 * -9
