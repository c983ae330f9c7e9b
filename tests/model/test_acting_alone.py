"""A program that only loads a policy and acts needs NumPy alone."""

import subprocess
import sys

import numpy as np
import pytest

import drmg
from drmg.model.mixture import MixturePolicy
from drmg.model.network_policy import NetworkPolicy, Scaling
from drmg.model.vectors import JointActions

ACTING = """
import sys
sys.modules.update(dict.fromkeys(["numba", "llvmlite", "scipy", "pandas", "pyarrow", "torch", "matplotlib", "rich"]))
import drmg
policy = drmg.load("policy.drmg")
print(policy.act(0, {state!r}, 1), policy.act_as(0, 0, {state!r}, seed=1, episode=2))
"""


def table():
    game = drmg.load_game("fishery", horizon=3)
    return drmg.Policy.uniform(game.layout), game.states[game.initial.argmax()]


def over_counts():
    game = drmg.load_game("congestion")
    return drmg.Policy.uniform(game.layout), game.states[game.initial.argmax()]


def mixture():
    layout = drmg.load_game("random", states=3, actions=[2, 2], horizon=2).layout
    return MixturePolicy(layout, np.array([0.5, 0.5]), np.full((2, 2, 3, 2, 2), 0.5)), 0


def network():
    layer = np.ones((3, 2), np.float32), np.zeros(2, np.float32)
    return NetworkPolicy(("a",), JointActions([[0, 1]]), Scaling(np.zeros(1), np.ones(1), 3), (layer,), False), (0.5,)


@pytest.mark.parametrize("kind", [table, over_counts, mixture, network])
def test_a_saved_policy_acts_with_numpy_alone(kind, tmp_path):
    policy, state = kind()
    drmg.save(policy, tmp_path / "policy.drmg")
    command = [sys.executable, "-c", ACTING.format(state=state)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    expected = f"{policy.act(0, state, 1)} {policy.act_as(0, 0, state, seed=1, episode=2)}"
    assert done.stdout.strip() == expected, done.stderr
