"""Balls that users write, and batches of rows."""

import numpy as np
import oracles
import pytest
from cases import BALLS, TABLE_STYLES, assert_table_values, awkward_game, awkward_table, random_joint, uniform_values

import drmg


class SpillByRow(drmg.Ball):
    moves_mass_freely = True

    def worst_distribution(self, row, radius):
        return (1 - radius) * row.probabilities + radius * np.eye(len(row.values))[row.values.argmin()]


class SpillByBatch(drmg.Ball):
    moves_mass_freely = True

    def worst_distributions(self, rows, radii):
        rows.values -= rows.values.min()  # scribbling on the batch must change no result
        worst = (1 - radii[:, None]) * rows.probabilities
        worst[np.arange(len(rows)), rows.values.argmin(axis=1)] += radii
        return worst


class SpillByValue(drmg.Ball):
    moves_mass_freely = True

    def worst_values(self, rows, radii):
        return (1 - radii) * (rows.probabilities * rows.values).sum(axis=1) + radii * rows.values.min(axis=1)


class Transport(drmg.Ball):
    """A Wasserstein ball on a line of states. It declares nothing."""

    def worst_distribution(self, row, radius):
        distance = np.abs(np.subtract.outer(row.next_states, row.next_states))
        return oracles.wasserstein_by_lp(row.probabilities, row.values, distance, radius)[1]


def assert_worst_model_attains_the_value(game, ball):
    check = drmg.evaluate(game, drmg.Policy.uniform(game.layout), ball)
    for agent, value in enumerate(check.values):
        played = drmg.evaluate(check.worst_model(agent), check.policy, drmg.TV(0))
        assert played.values[agent] == pytest.approx(value, abs=1e-7)


@pytest.mark.parametrize("ball", [SpillByRow, SpillByBatch, SpillByValue])
@pytest.mark.parametrize("style", TABLE_STYLES)
def test_each_way_to_write_a_ball_agrees_with_the_oracle(style, ball):
    radii = [0.3, 0.1]
    for seed in range(2):
        case = awkward_table(seed, style)
        assert_table_values(
            case, ball(radii), lambda agent, key, p, v, _: oracles.worst_value("contamination", p, v, radii[agent])
        )
        if ball is not SpillByValue:
            assert_worst_model_attains_the_value(case.game, ball(radii))


@pytest.mark.parametrize("style", [style for style in TABLE_STYLES if style != "many"])
def test_a_wasserstein_ball_sees_every_state(style):
    case = awkward_table(4, style)

    def worst(agent, key, p, v, following):
        # A state that the row reaches is offered with the rewards that it has there.
        kept = (p > 0) | ~np.isin(following, np.array(following)[p > 0])
        places = np.array([case.game.states.index(state) for state in following])[kept]
        return oracles.wasserstein_by_lp(p[kept], v[kept], np.abs(np.subtract.outer(places, places)), 0.4)[0]

    assert_table_values(case, Transport(0.4), worst)
    assert_worst_model_attains_the_value(case.game, Transport(0.4))


def test_a_wasserstein_ball_reaches_a_state_of_probability_0():
    value, worst = Transport(0.5).worst_case([0, 0, 1], [-8, 0, 0])
    assert value == pytest.approx(-2)
    assert worst == pytest.approx([0.25, 0, 0.75])


@pytest.mark.parametrize("parent", [drmg.TV, drmg.KL, drmg.ChiSquare, drmg.Contamination])
def test_a_subclass_of_a_built_in_ball_is_obeyed(parent):
    class Renamed(parent):
        pass

    class HalfByRow(parent):
        def worst_distribution(self, row, radius):
            return super().worst_distribution(row, radius / 2)

    class HalfByBatch(parent):
        def worst_distributions(self, rows, radii):
            return super().worst_distributions(rows, radii / 2)

    class HalfByValue(parent):
        def worst_values(self, rows, radii):
            return super().worst_values(rows, radii / 2)

    for seed in range(4):
        game = awkward_game(seed).game
        for ball in (Renamed(0.2), HalfByRow(0.4), HalfByBatch(0.4), HalfByValue(0.4)):
            np.testing.assert_allclose(uniform_values(game, ball), uniform_values(game, parent(0.2)), atol=1e-8)
        assert_worst_model_attains_the_value(game, HalfByRow(0.4))
    row = [0.2, 0.8, 0], [1, 5, -3]
    assert HalfByBatch(0.4).worst_case(*row).value == pytest.approx(parent(0.2).worst_case(*row).value)
    # The parent's distributions do not attain the new values, so they must not be passed off as the worst case.
    with pytest.raises(drmg.DrmgError, match="worst_distribution"):
        HalfByValue(0.4).worst_case(*row)
    with pytest.raises(drmg.DrmgError, match="worst_distribution"):
        assert_worst_model_attains_the_value(awkward_table(0, "sparse").game, HalfByValue(0.4))


def test_a_ball_that_gives_only_values_has_no_worst_model():
    with pytest.raises(drmg.DrmgError, match="for a worst-case model"):
        assert_worst_model_attains_the_value(awkward_game(1).game, SpillByValue(0.1))


def test_overriding_worst_case_is_refused():
    class Ignored(drmg.TV):
        def worst_case(self, probabilities, values):
            return 0, probabilities

    with pytest.raises(drmg.DrmgError, match="overrides worst_case"):
        drmg.solve(awkward_game(0).game, Ignored(0.1))


@pytest.mark.parametrize("style", ["declared", "absent states"])
def test_rows_say_where_they_stand(style):
    case = awkward_table(1, style)
    seen = {}

    class Noting(drmg.Ball):
        sees_every_state = False

        def worst_distribution(self, row, radius):
            following = np.array(case.game.states)[row.next_states]
            seen[row.agent, row.step, row.state, row.joint_action] = radius, row.probabilities @ following
            return row.probabilities

    drmg.solve(case.game, Noting({"b": 0.2, "a": 0.1}))
    assert seen == {
        (agent, *key): pytest.approx((radius, sum(line.probability * line.next_state for line in row)))
        for agent, radius in (("a", 0.1), ("b", 0.2))
        for key, row in case.table.rows.items()
    }


@pytest.mark.parametrize(
    ("method", "answer"),
    [
        ("worst_values", lambda rows: np.full(len(rows), np.nan)),
        ("worst_values", lambda rows: rows.values),
        ("worst_distributions", lambda rows: rows.probabilities[0]),
        ("worst_distributions", lambda rows: rows.probabilities * np.nan),
        ("worst_distributions", lambda rows: rows.probabilities * 2),
    ],
)
def test_a_wrong_answer_for_a_batch_is_named(method, answer):
    ball = type("Faulty", (drmg.Ball,), {method: lambda self, rows, radii: answer(rows)})
    with pytest.raises(drmg.DrmgError, match=r"Faulty.*must give"):
        drmg.solve(awkward_game(0).game, ball(0.1))


@pytest.mark.parametrize(
    ("kind", "ball"), [*BALLS.items(), ("contamination", SpillByRow), ("contamination", SpillByBatch)]
)
@pytest.mark.parametrize("count", [1, 8, 21])
def test_worst_case_takes_a_batch(count, kind, ball):
    rng = np.random.default_rng(count)
    p = rng.random((count, 6)) * (rng.random((count, 6)) < 0.5)
    p[np.arange(count), rng.integers(6, size=count)] += 0.1
    p /= p.sum(axis=1, keepdims=True)
    for v in (rng.normal(size=(count, 6)), rng.normal(size=6)):
        values, worst = ball(0.2).worst_case(p, v)
        wanted = [oracles.worst_value(kind, *row, 0.2) for row in zip(p, np.broadcast_to(v, p.shape), strict=True)]
        assert values == pytest.approx(wanted, abs=1e-8)
        assert (worst * v).sum(axis=1) == pytest.approx(wanted, abs=1e-8)
    p[-1] *= 2
    with pytest.raises(drmg.DrmgError, match="sum to 1"):
        ball(0.2).worst_case(p, v)


def test_a_ball_in_python_gives_the_gains_of_the_built_in_one():
    for seed in range(8):
        case = awkward_game(seed)
        joint = random_joint(case, seed)
        mine = drmg.evaluate(case.game, joint, SpillByValue(0.2), "ce")
        assert mine.gains == pytest.approx(drmg.evaluate(case.game, joint, drmg.Contamination(0.2), "ce").gains)
