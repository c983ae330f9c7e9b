"""Radii by name, and a radius for each row."""

from collections import Counter

import numpy as np
import oracles
import pytest
from cases import BALLS, assert_table_values, awkward_table, uniform_values

import drmg


def radius_of_row(step, state, joint_action):
    """Zero in some rows, so that rows with and without a ball are valued side by side."""
    radius = 0.15 * ((step + state + (joint_action[0] == "x")) % 3)
    return {"b": radius / 2, "a": radius}


class KLInPython(drmg.KL):
    def worst_distribution(self, row, radius):
        return super().worst_distribution(row, radius)


def test_radii_by_name_follow_the_agents_in_any_order_and_case():
    game = awkward_table(0, "sparse").game
    for radii in ({"b": 0.3, "a": 0.1}, {"B": 0.3, "A": 0.1}):
        assert np.array_equal(uniform_values(game, drmg.TV(radii)), uniform_values(game, drmg.TV([0.1, 0.3])))
    assert drmg.TV({"b": 0.3, "a": 0.1}).worst_case([0, 1], [0, 1], "b").value == pytest.approx(0.7)


@pytest.mark.parametrize("radii", [{"a": 0.1}, {"a": 0.1, "c": 0.1}, {"a": 0.1, "b": 0.1, "c": 0.1}])
def test_radii_for_other_agents_are_refused(radii):
    with pytest.raises(drmg.DrmgError, match="the game's agents are a, b"):
        drmg.solve(awkward_table(0, "sparse").game, drmg.TV(radii))


@pytest.mark.parametrize(("kind", "make"), [*BALLS.items(), ("kl", KLInPython)])
@pytest.mark.parametrize("style", ["fixed", "declared", "absent states"])
def test_a_radius_for_each_row_agrees_with_the_oracle(style, kind, make):
    def worst(agent, key, p, v, _):
        return oracles.worst_value(kind, p, v, radius_of_row(*key)["ab"[agent]])

    ball = make(radius_of_row)
    for seed in range(4):
        case = awkward_table(seed, style)
        assert_table_values(case, ball, worst)
        plan = drmg.solve(case.game, ball)
        check = drmg.evaluate(case.game, plan.policy, ball)
        assert check.gap < 1e-7
        for agent, value in enumerate(plan.values):
            played = drmg.evaluate(check.worst_model(agent), plan.policy, drmg.TV(0))
            assert played.values[agent] == pytest.approx(value, abs=1e-7)


def test_stress_scales_every_rows_radius():
    case = awkward_table(2, "declared")
    uniform = drmg.Policy.uniform(case.game.layout)
    result = drmg.stress(case.game, uniform, drmg.TV(radius_of_row), radii=[0, 0.3, 0.6])
    given = result.table[result.table["policy"] == "given"]
    for scale, value in enumerate(given["value_b"]):

        def worst(key, p, v, _, scale=scale):
            return oracles.worst_value("tv", p, v, scale * radius_of_row(*key)["b"])

        assert value == pytest.approx(case.table.uniform_values(1, worst, case.discount)[0])
    harms = result.transitions.groupby("agent", observed=True)["harm"].sum()
    assert harms["b"] == pytest.approx(given["value_b"].iloc[0] - given["value_b"].iloc[1])


def test_the_function_is_asked_once_about_each_row():
    case = awkward_table(1, "absent states")
    asked = Counter()
    ball = drmg.KL(lambda *key: asked.update([key]) or 0.1)
    drmg.evaluate(case.game, drmg.solve(case.game, ball).policy, ball)
    assert asked == dict.fromkeys(case.table.rows, 1)


@pytest.mark.parametrize("radius", [-0.1, 1.5, np.nan, None, "0.1", [0.1] * 3])
def test_a_bad_radius_for_a_row_names_the_row(radius):
    ball = drmg.TV(lambda step, state, joint_action: radius if (step, state) == (2, 1) else 0.1)
    with pytest.raises(drmg.DrmgError, match=r"step 2, state 1, joint action \('x', 'u'\)"):
        drmg.solve(awkward_table(0, "sparse").game, ball)


def test_a_saved_run_keeps_radii_by_name_and_only_the_name_of_a_function(tmp_path):
    game = awkward_table(0, "fixed").game
    path = tmp_path / "run.drmg"
    named = drmg.TV({"b": 0.3, "a": 0.1})
    drmg.save(drmg.learn(game, named, episodes=20), path)
    assert drmg.load(path).ball == named
    run = drmg.learn(game, drmg.TV(radius_of_row), episodes=20)
    drmg.save(run, path)
    loaded = drmg.load(path)
    assert np.array_equal(loaded.certificate.values, run.certificate.values)
    assert "radius_of_row" in repr(loaded.ball)
    with pytest.raises(drmg.DrmgError, match="make that ball again"):
        drmg.solve(game, loaded.ball)
