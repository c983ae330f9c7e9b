"""The experiments on many agents and on linear features."""

import numpy as np
import pytest

import drmg
from drmg.experiments.shipped import linear, many_agents


@pytest.mark.parametrize("agents", [2, 3, 5])
def test_the_gap_of_a_mixture_matches_the_evaluator(agents):
    game = drmg.load_game("congestion", agents=agents, levels=1, horizon=3)
    ball = drmg.Contamination(0.2)
    simulator = many_agents.simulator_of(game)
    policy = drmg.learn_generative(simulator, ball, samples=3000, algorithm="q-ftrl", fixed_rewards=True).policy
    exact = drmg.evaluate(game.by_joint_action(), policy, ball).gap
    assert exact > 0
    assert many_agents.mixture_gap(game, policy, 0.2) == pytest.approx(exact, abs=1e-10)


def test_the_simulator_draws_from_the_game():
    game = drmg.load_game("congestion", agents=3, levels=1)
    draws = 20_000
    following, rewards = many_agents.simulator_of(game).draw(
        0, np.zeros(draws, int), np.tile([0, 2, 0], (draws, 1)), np.random.default_rng(0)
    )
    assert np.bincount(following) / draws == pytest.approx([0.6, 1 / 3, 0, 1 / 15], abs=0.015)
    highway = 1 / (1 + (2 / 3 / 0.55) ** 2)
    lane = 0.45 / (1 + (1 / 3 / 0.2) ** 2)
    assert rewards[0] == pytest.approx([highway, lane, highway])


def test_many_agents(tmp_path, monkeypatch):
    for way, agents in {"by counts": (3, 4), "by joint action": (4,), "q-ftrl": (4,)}.items():
        monkeypatch.setitem(many_agents.WAYS, way, many_agents.WAYS[way]._replace(agents=agents))
    made = drmg.experiments.reproduce("many-agents", tmp_path)
    assert (made.data["gap"] <= made.data["target"]).all()
    assert 0 < made.numbers["by counts"]["samples"] < made.numbers["by joint action"]["samples"]


def test_linear(tmp_path, monkeypatch):
    monkeypatch.setattr(linear, "BUDGETS", (10, 300))
    monkeypatch.setattr(linear, "SEEDS", 2)
    ordinary, robust = drmg.experiments.reproduce("linear", tmp_path).numbers.values()
    assert ordinary["value_in_training"] > robust["value_in_training"]
    assert ordinary["value_at_failure_1"] < robust["value_at_failure_1"] - 0.1
