"""Large stages that are zero-sum or nearly so, on which simplex methods stall."""

import select
import signal
import subprocess
import sys
import time

import numpy as np
import oracles
import pytest
from scipy import sparse

import drmg
from drmg.equilibria.interior_point import interior_point


def nearly_zero_sum(size, noise, seed=0):
    rng = np.random.default_rng(seed)
    payoff = rng.random((size, size))
    return np.stack([payoff, -payoff]) + noise * rng.random((2, size, size))


@pytest.mark.parametrize(("size", "notion"), [(16, "cce"), (16, "ce"), (120, "cce"), (30, "ce")])
@pytest.mark.parametrize(("factor", "shift"), [(1, 0), (7, 100), (1e-6, -3e-6)])
def test_a_constant_sum_stage_needs_no_linear_program(monkeypatch, size, notion, factor, shift):
    monkeypatch.setattr("drmg.equilibria.general.best_play", None)
    payoffs = nearly_zero_sum(size, 0)
    payoffs[1] = factor * payoffs[1] + shift
    joint = drmg.solve_stage(payoffs, notion)
    assert oracles.stage_violation(payoffs, joint, notion) < 1e-9
    assert oracles.stage_violation(payoffs, joint, "nash") < 1e-9
    if size == 16:
        assert (payoffs * joint).sum() == pytest.approx(oracles.best_welfare(payoffs, notion), abs=1e-6)


@pytest.mark.parametrize("payoff", [nearly_zero_sum(40, 0)[0], np.eye(20), nearly_zero_sum(30, 0)[0].round()])
def test_a_constant_sum_cce_fits_in_a_policy(payoff):
    payoffs = np.stack([payoff, 1 - payoff])
    game = drmg.MarkovGame.from_arrays(np.ones((1, *payoff.shape, 1)), payoffs[:, None], horizon=2)
    for joint in drmg.solve(game, drmg.TV(0)).policy.joint[:, 0]:
        assert oracles.stage_violation(payoffs, joint, "cce") < 1e-9


@pytest.mark.parametrize(("size", "notion", "noise"), [(70, "cce", 1e-2), (26, "ce", 1e-2), (26, "ce", 1e-7)])
def test_a_nearly_zero_sum_stage_gets_the_best_welfare(size, notion, noise):
    payoffs = nearly_zero_sum(size, noise)
    joint = drmg.solve_stage(payoffs, notion)
    assert oracles.stage_violation(payoffs, joint, notion) < 2e-9
    assert (payoffs * joint).sum() == pytest.approx(oracles.best_welfare(payoffs, notion), abs=1e-7)


@pytest.mark.parametrize("notion", ["cce", "ce"])
@pytest.mark.parametrize("noise", [1.0, 1e-3])
def test_the_interior_point_method_finds_the_best_welfare(notion, noise):
    payoffs = nearly_zero_sum(15, noise)
    gains = oracles.incentive_constraints(payoffs, notion)
    play, _ = interior_point(sparse.csr_array(gains), payoffs.sum(axis=0).ravel())
    joint = play.reshape(15, 15)
    assert oracles.stage_violation(payoffs, joint, notion) < 1e-9
    assert (payoffs * joint).sum() == pytest.approx(oracles.best_welfare(payoffs, notion), abs=1e-7)


ENDLESS = """
import signal, sys, numpy as np, drmg
from drmg.equilibria import linear_program, mixed_nash
signal.signal(signal.SIGINT, signal.default_int_handler)
notion, agents, size, noise, dense_lines = sys.argv[1], *map(eval, sys.argv[2:])
linear_program._MOST_DENSE_LINES = dense_lines
rng = np.random.default_rng(0)
payoffs = rng.random((agents, *[size] * agents))
payoffs[-1] = noise * payoffs[-1] - payoffs[:-1].sum(axis=0)
drmg.solve_stage(np.ones((2, 2, 2)))
mixed_nash.any_nash(rng.random((2, 2, 2)))
mixed_nash.any_nash(rng.random((3, 2, 2, 2)))
try:
    print("ready", flush=True)
    while True:
        drmg.solve_stage(payoffs, notion)
except KeyboardInterrupt:
    print("heard", flush=True)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize(
    "case",
    [
        "ce 2 50 0 12000",
        "ce 2 45 0.01 12000",
        "ce 2 45 0.01 0",
        "cce 2 200 0.01 12000",
        "nash 2 1200 0 0",
        "nash 3 80 0 0",
    ],
)
def test_ctrl_c_is_heard(case):
    with subprocess.Popen([sys.executable, "-c", ENDLESS, *case.split()], stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "ready\n"
            time.sleep(3)
            child.send_signal(signal.SIGINT)
            assert select.select([child.stdout], [], [], 8)[0]
            assert child.stdout.readline() == "heard\n"
            assert child.wait(20) == 0
        finally:
            child.kill()
