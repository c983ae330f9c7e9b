import numpy as np
import oracles
import pytest
from cases import BALLS, awkward_game

import drmg

DISTANCES = {
    "tv": lambda q, p: np.abs(q - p).sum() / 2,
    "tv-nominal": lambda q, p: np.abs(q - p).sum() / 2 + 1e9 * q[p == 0].sum(),
    "kl": lambda q, p: q[q > 0] @ np.log(q[q > 0] / p[q > 0]),
    "chi2": lambda q, p: ((q - p)[p > 0] ** 2 / p[p > 0]).sum() + 1e9 * q[p == 0].sum(),
    "contamination": lambda q, p: (1 - q[p > 0] / p[p > 0]).max(),
}


def awkward_rows(seed, count):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        size = rng.choice([1, 2, 3, 5, 12, 40])
        p = rng.dirichlet(np.full(size, rng.choice([0.1, 1, 10]))) + 1e-12
        p[1:][rng.random(size - 1) < 0.2] = 0
        v = rng.normal(size=size) ** rng.choice([1, 5])
        v = v.round() + rng.choice([0, 1e-7]) * rng.random(size) if rng.random() < 0.4 else v
        yield (p / p.sum(), v * 10.0 ** rng.choice([-9, 0, 9]), rng.choice([1e-6, 1e-3, 0.1, 0.5, 1.0, rng.random()]))


@pytest.mark.parametrize("kind", BALLS)
def test_worst_case_matches_an_oracle_and_its_distribution_attains_it(kind):
    for p, v, radius in awkward_rows(1, 300):
        value, q = BALLS[kind](radius).worst_case(p, v)
        scale = np.abs(v).max() or 1.0
        assert value / scale == pytest.approx(oracles.worst_value(kind, p, v / scale, radius), abs=1e-8)
        assert q @ v / scale == pytest.approx(value / scale, abs=1e-8)
        assert q.min() >= 0
        assert q.sum() == pytest.approx(1, abs=1e-9)
        assert DISTANCES[kind](q, p) <= radius * (1 + 1e-6) + 1e-9


def test_tv_matches_its_linear_program():
    for p, v, radius in awkward_rows(2, 60):
        v = v / (np.abs(v).max() or 1.0)
        assert drmg.TV(radius).worst_case(p, v).value == pytest.approx(oracles.tv_by_lp(p, v, radius), abs=1e-6)


@pytest.mark.parametrize(("radius", "value"), [(0, 500000), (0.1, 280205.3738), (np.log(2), 0), (5, 0)])
def test_kl_on_values_far_apart(radius, value):
    assert drmg.KL(radius).worst_case([0.5, 0.5], [0, 1e6]).value == pytest.approx(value, abs=1e-4)


@pytest.mark.parametrize("radius", [-0.1, float("nan"), float("inf"), "0.1", None, [], [0.1, -1], 1.5, True])
def test_a_bad_radius_is_refused(radius):
    with pytest.raises(drmg.DrmgError, match="TV radius"):
        drmg.TV(radius)


@pytest.mark.parametrize(("p", "v"), [([0.5, 0.6], [0, 1]), ([1.5, -0.5], [0, 1]), ([1], [np.nan]), ([1], [0, 1])])
def test_a_bad_row_is_refused(p, v):
    with pytest.raises(drmg.DrmgError, match="probabilities"):
        drmg.KL(0.1).worst_case(p, v)


def test_radii_must_match_the_agents():
    with pytest.raises(drmg.DrmgError, match="3 radii, but the game has 2 agents"):
        drmg.solve(awkward_game(0, agents=2).game, drmg.KL([0.1, 0.2, 0.3]))


class Spill(drmg.Ball):
    """Contamination, written as a user would."""

    moves_mass_freely = True

    def worst_distribution(self, row, radius):
        worst = (1 - radius) * row.probabilities
        worst[np.argmin(row.values)] += radius
        return worst


def test_a_ball_in_plain_python_gives_the_built_in_answer():
    for seed in range(5):
        game = awkward_game(seed).game
        policy = drmg.solve(game, Spill(0.2)).policy
        mine, built_in = (drmg.evaluate(game, policy, ball) for ball in (Spill(0.2), drmg.Contamination(0.2)))
        assert mine.values == pytest.approx(built_in.values)
        assert built_in.gap < 1e-8


def test_faults_in_a_python_ball_are_named():
    class Empty(drmg.Ball):
        pass

    class Leaky(drmg.Ball):
        def worst_distribution(self, row, radius):
            return row.probabilities / 2

    with pytest.raises(drmg.DrmgError, match="Empty needs the method worst_distribution"):
        drmg.solve(awkward_game(0).game, Empty(0.1))
    with pytest.raises(drmg.DrmgError, match="sum to 1"):
        drmg.solve(awkward_game(0).game, Leaky(0.1))
