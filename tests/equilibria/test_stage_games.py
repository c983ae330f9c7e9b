import doctest
import json
from types import SimpleNamespace

import numpy as np
import oracles
import pytest
from cases import NOTIONS, awkward_payoffs, reference_file

import drmg
from drmg.equilibria import one_stage
from drmg.model.errors import SolverError

SHAPES = [(4,), (2, 2), (1, 3), (3, 3), (5, 5), (2, 7), (2, 2, 2), (3, 1, 3), (3, 3, 3), (2, 2, 2, 2)]
CHICKEN = np.array([[[6, 2], [7, 0]], [[6, 7], [2, 0]]], float)


@pytest.mark.parametrize("notion", NOTIONS)
def test_reference_games(notion):
    for line in reference_file("stage_games.jsonl").read_text().splitlines():
        case = json.loads(line)
        payoffs = np.array(case["payoffs"])
        joint = drmg.solve_stage(payoffs, notion)
        assert oracles.stage_violation(payoffs, joint, notion) < 1e-8, case["name"]
        if notion != "nash":
            assert (payoffs * joint).sum() == pytest.approx(case["best_welfare"][notion], rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("notion", NOTIONS)
def test_awkward_games_get_an_equilibrium(notion):
    rng = np.random.default_rng(0)
    for shape in SHAPES * 150:
        payoffs = awkward_payoffs(rng, shape)
        assert oracles.stage_violation(payoffs, drmg.solve_stage(payoffs, notion), notion) < 1e-8


@pytest.mark.parametrize("notion", ["cce", "ce"])
def test_welfare_is_the_best_there_is(notion):
    rng = np.random.default_rng(1)
    for shape in SHAPES * 20:
        payoffs = np.floor(rng.random((len(shape), *shape)) * rng.choice([3, 1000]))
        welfare = (payoffs * drmg.solve_stage(payoffs, notion)).sum()
        assert welfare == pytest.approx(oracles.best_welfare(payoffs, notion), rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("notion", NOTIONS)
def test_scale_changes_nothing(notion):
    rng = np.random.default_rng(2)
    for shape in SHAPES * 20:
        payoffs = np.floor(rng.random((len(shape), *shape)) * rng.choice([3, 1000]))
        joint = drmg.solve_stage(payoffs, notion)
        for factor in (1e-12, 1e12):
            assert drmg.solve_stage(payoffs * factor, notion) == pytest.approx(joint, abs=1e-6)


def test_known_answers():
    assert drmg.solve_stage(CHICKEN, "ce") == pytest.approx(np.array([[0.5, 0.25], [0.25, 0]]))
    assert drmg.solve_stage([np.diag([1, 3, 2])] * 2, "nash")[1, 1] == 1
    for notion in NOTIONS:
        assert drmg.solve_stage(np.zeros((3, 2, 2, 2)), notion).sum() == 1


@pytest.fixture
def no_room_to_pivot(monkeypatch):
    """With no tableau the compiled simplex gives up, as it would on a game too ill-conditioned for it."""
    real = one_stage.new_stage_scratch
    monkeypatch.setattr(one_stage, "new_stage_scratch", lambda *a, **k: real(*a, **k)._replace(tableau=np.zeros(4)))
    one_stage._solver.cache_clear()
    yield
    one_stage._solver.cache_clear()


@pytest.mark.usefixtures("no_room_to_pivot")
def test_highs_takes_over_from_the_simplex():
    assert drmg.solve_stage(CHICKEN, "ce") == pytest.approx(np.array([[0.5, 0.25], [0.25, 0]]))


@pytest.mark.usefixtures("no_room_to_pivot")
@pytest.mark.parametrize("status", [0, 4])
def test_a_failed_or_wrong_lp_is_an_error_and_never_a_policy(monkeypatch, status):
    answer = SimpleNamespace(status=status, x=np.array([1.0, 0, 0, 0]), message="numerical trouble")
    monkeypatch.setattr("scipy.optimize.linprog", lambda *a, **k: answer)
    with pytest.raises(SolverError):
        drmg.solve_stage(CHICKEN, "ce")


@pytest.mark.parametrize(
    ("payoffs", "notion", "message"),
    [
        (np.zeros((3, 2, 2)), "cce", "shape"),
        (np.where(CHICKEN == 0, np.nan, CHICKEN), "cce", r"payoffs\[0, 1, 1\] is nan"),
        ([[1, 2], [3]], "cce", "rectangular"),
        (CHICKEN, "pareto", "cce, ce, nash"),
    ],
)
def test_bad_input(payoffs, notion, message):
    with pytest.raises(drmg.DrmgError, match=message):
        drmg.solve_stage(payoffs, notion)


def test_a_lone_mixed_equilibrium_is_not_lost_to_rounding(monkeypatch):
    """Among this many random games, a few have equilibria that rounding would otherwise make infeasible."""
    monkeypatch.setattr("scipy.optimize.linprog", None)
    game = drmg.load_game("random", states=5000, horizon=10, seed=11)
    for notion in ("cce", "ce"):
        policy = drmg.solve(game, drmg.TV(0.1), notion).policy
        assert drmg.evaluate(game, policy, drmg.TV(0.1), notion).gap < 1e-8


@pytest.mark.parametrize("notion", NOTIONS)
@pytest.mark.parametrize("shape", [(3,), (2, 2), (7, 7), (2, 3, 2)])
def test_a_batch_gives_each_game_its_own_answer(shape, notion):
    rng = np.random.default_rng(3)
    games = np.array([awkward_payoffs(rng, shape) for _ in range(50)])
    joints = drmg.solve_stage(np.asfortranarray(games), notion, batch=True)
    assert np.array_equal(joints, [drmg.solve_stage(payoffs, notion) for payoffs in games])
    assert max(map(oracles.stage_violation, games, joints, [notion] * 50)) < 1e-8
    assert drmg.solve_stage(games[:0], notion, batch=True).shape == (0, *shape)


def test_a_bad_batch():
    with pytest.raises(drmg.DrmgError, match=r"\(n, m, A1..Am\)"):
        drmg.solve_stage(CHICKEN, batch=True)
    with pytest.raises(drmg.DrmgError, match=r"payoffs\[1, 0, 1, 1\] is inf"):
        drmg.solve_stage([CHICKEN, np.where(CHICKEN == 0, np.inf, CHICKEN)], batch=True)
    with pytest.raises(drmg.DrmgError, match="true or false"):
        drmg.solve_stage(CHICKEN, batch="no")


def test_the_example_in_the_docstring():
    assert doctest.testmod(one_stage) == (0, 3)
