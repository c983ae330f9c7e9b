"""Jobs that would not fit in memory are refused before they take it."""

import subprocess
import sys
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest

import drmg
from drmg.model import limits
from drmg.model.errors import TooLargeError


@pytest.fixture(autouse=True)
def one_gigabyte_free(monkeypatch):
    monkeypatch.setattr(limits, "free_memory", lambda: 1e9)


@contextmanager
def refused_early():
    tracemalloc.start()
    try:
        with pytest.raises(TooLargeError, match="too large"):
            yield
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("states", [5_000, 1_000_000])
@pytest.mark.parametrize("by_next_state", [False, True])
def test_a_huge_broadcast_view(states, by_next_state):
    transitions = np.broadcast_to(1 / states, (states, 2, states))
    rewards = np.broadcast_to(np.arange(states if by_next_state else 1), (1, 1, states, 2, states))
    with refused_early():
        drmg.MarkovGame.from_arrays(transitions, rewards, horizon=2)


def test_a_huge_broadcast_policy():
    game = drmg.load_game("random:states=300,actions=3,horizon=50000")
    with refused_early():
        drmg.Policy.from_joint(game.layout, np.broadcast_to(1 / 9, (50_000, 300, 3, 3)))


@pytest.mark.parametrize("radius", [0.1, lambda step, state, joint_action: 0.1])
def test_solving_for_very_many_steps(radius):
    game = drmg.load_game("random:states=2400,horizon=100000")
    with refused_early():
        drmg.solve(game, drmg.TV(radius))


def test_a_worst_case_model_for_very_many_steps():
    game = drmg.MarkovGame.from_arrays(np.full((100, 1, 100), 0.01), np.ones((1, 100, 1)), horizon=2000)
    check = drmg.evaluate(game, drmg.Policy.uniform(game.layout), drmg.TV(0.1))
    assert check.values[0] == pytest.approx(2000)
    with refused_early():
        check.worst_model(0)


def test_the_message_gives_both_sizes():
    limits.refuse_past_memory(7e8, "this")
    with pytest.raises(TooLargeError, match=r"this would take about 3\.0 GB of memory, and 0\.8 GB can be spared"):
        limits.refuse_past_memory(3e9, "this")


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_free_memory_heeds_the_processs_own_limit():
    script = """
import resource, psutil
from drmg.model.limits import free_memory
most = psutil.Process().memory_info().vms + 100_000_000
resource.setrlimit(resource.RLIMIT_AS, (most, most))
print(free_memory())
"""
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert 50e6 < float(shown) <= 101e6
