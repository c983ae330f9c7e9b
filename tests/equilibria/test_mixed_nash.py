import json
import os
from pathlib import Path

import numpy as np
import pytest

from drmg.equilibria.lemke_howson import lemke_howson, scratch_sizes
from drmg.equilibria.mixed_nash import mixed_nash
from drmg.kernels.compiling import kernel
from drmg.model.errors import SolverError

KINDS = ["random", "tied", "binary", "clipped", "duplicated", "near-tied", "constant-sum", "tied-sum"]


@kernel
def call_lemke_howson(payoffs, rows, columns, scratch, labels, strategies):
    return lemke_howson(payoffs, rows, columns, scratch, labels, strategies)


def pivoted(payoffs):
    """Lemke-Howson's mixtures or None, on dirty scratch arrays whose ends it must leave alone."""
    _, rows, columns = payoffs.shape
    floats, integers = scratch_sizes(rows, columns)
    scratch = np.full(floats + 1, np.nan)
    labels = np.full(integers + 1, -7)
    strategies = np.full(rows + columns, np.nan)
    flat = np.hstack([payoffs.reshape(2, -1), np.full((2, 3), np.nan)])
    found = call_lemke_howson(np.ascontiguousarray(flat), rows, columns, scratch, labels, strategies)
    assert np.isnan(scratch[-1])
    assert labels[-1] == -7
    return np.split(strategies, [rows]) if found else None


def normalised(payoffs):
    return np.array([(own - own.min()) / (np.ptp(own) or 1) for own in np.asarray(payoffs, float)])


def draw(random, kind, shape):
    size = (len(shape), *shape)
    payoffs = random.integers(0, 3, size) * 1.0 if "tied" in kind else random.random(size)
    if kind == "binary":
        payoffs = payoffs.round()
    if kind == "clipped":
        payoffs = np.minimum(payoffs, random.uniform(0.2, 0.9))
    if kind == "duplicated":
        for axis, actions in enumerate(shape, 1):
            payoffs = payoffs.take(random.integers(0, actions, actions), axis)
    if kind == "near-tied":
        payoffs = payoffs / 2 + 1e-9 * random.integers(-1, 2, size)
    if kind.endswith("sum"):
        payoffs[-1] = -payoffs[:-1].sum(axis=0)
    return normalised(payoffs)


def has_pure_equilibrium(payoffs):
    return np.all([own == own.max(agent, keepdims=True) for agent, own in enumerate(payoffs)], 0).any()


def assert_equilibrium(payoffs, mixtures):
    assert [len(mixture) for mixture in mixtures] == list(payoffs.shape[1:])
    for agent, mixture in enumerate(mixtures):
        assert mixture.min() >= 0
        assert abs(mixture.sum() - 1) < 1e-13
        worth = np.moveaxis(payoffs[agent], agent, 0)
        for other in reversed(mixtures[:agent] + mixtures[agent + 1 :]):
            worth = worth @ other
        assert worth.max() - worth @ mixture <= 1e-10


@pytest.mark.parametrize("kind", KINDS)
def test_lemke_howson_solves_two_agent_games(kind):
    random = np.random.default_rng(1)
    for _ in range(200):
        payoffs = draw(random, kind, random.integers(1, 11, 2))
        mixtures = pivoted(payoffs)
        if mixtures is None and kind == "near-tied":
            mixtures = mixed_nash(payoffs)
        assert_equilibrium(payoffs, mixtures)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "near-tied"])
def test_rounding_does_not_change_the_pivoted_answer(kind):
    random = np.random.default_rng(2)
    for _ in range(200):
        payoffs = draw(random, kind, random.integers(2, 9, 2))
        noisy = payoffs + random.uniform(-1e-15, 1e-15, payoffs.shape)
        assert np.allclose(np.hstack(pivoted(payoffs)), np.hstack(pivoted(noisy)), rtol=0, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("agents", "widest"), [(2, 8), (3, 4), (4, 3), (5, 3), (6, 2)])
def test_mixed_nash_solves_games_of_any_shape(kind, agents, widest):
    random = np.random.default_rng(3)
    for _ in range(20):
        payoffs = draw(random, kind, random.integers(1, widest + 1, agents))
        assert_equilibrium(payoffs, mixed_nash(payoffs))


@pytest.mark.parametrize("kind", KINDS)
def test_mixed_nash_solves_games_without_a_pure_equilibrium_repeatably(kind):
    random = np.random.default_rng(4)
    games = (draw(random, kind, (3, 3, 3)) for _ in range(100_000))
    mixed = (payoffs for payoffs in games if not has_pure_equilibrium(payoffs))
    for _ in range(15):
        payoffs = next(mixed)
        mixtures = mixed_nash(payoffs)
        assert_equilibrium(payoffs, mixtures)
        assert np.array_equal(mixtures, mixed_nash(payoffs))


@pytest.mark.parametrize("kind", KINDS)
def test_units_do_not_change_the_mixed_answer(kind):
    random = np.random.default_rng(5)
    for _ in range(50):
        payoffs = draw(random, kind, (3, 3, 3))
        for unit in (1e-12, 1e12):
            rescaled = normalised((payoffs + 0.3) * unit)
            assert np.allclose(mixed_nash(payoffs), mixed_nash(rescaled), rtol=0, atol=1e-9)


def test_random_supports_take_over_from_a_lost_path(monkeypatch):
    monkeypatch.setattr("drmg.equilibria.mixed_nash.follow_path", lambda *arguments: False)
    random = np.random.default_rng(6)
    for kind in KINDS * 10:
        payoffs = draw(random, kind, (3, 3, 3))
        assert_equilibrium(payoffs, mixed_nash(payoffs))


def test_unanswerable_payoffs_are_refused():
    payoffs = np.full((2, 2, 3), np.nan)
    assert pivoted(payoffs) is None
    with pytest.raises(SolverError, match="2 × 3"):
        mixed_nash(payoffs)


@pytest.mark.skipif("DRMG_REFERENCE_DATA" not in os.environ, reason="needs the reference data")
def test_reference_games():
    lines = (Path(os.environ["DRMG_REFERENCE_DATA"]) / "stage_games.jsonl").read_text().splitlines()
    assert lines
    for line in lines:
        payoffs = normalised(json.loads(line)["payoffs"])
        assert_equilibrium(payoffs, mixed_nash(payoffs))
        if len(payoffs) == 2:
            assert_equilibrium(payoffs, pivoted(payoffs))
