import json
import tracemalloc

import numpy as np
import oracles
import pytest
from cases import BALLS, NOTIONS, awkward_game, random_joint, reference_file

import drmg
from drmg.model.layout import Layout

EXPECTED = {
    "nominal": drmg.TV(0),
    "tv_0.1": drmg.TV(0.1),
    "tv_0.1_nominal_support": drmg.TV(0.1, support="nominal"),
    "kl_0.1": drmg.KL(0.1),
}


def oracle_of(case, joint, kind, radii, notion):
    extras = {"terminal": case.terminal, "discount": case.discount, "legal": case.legal}
    values, deviations = oracles.evaluate(case.transitions, case.rewards, joint, kind, radii, notion, **extras)
    return values @ case.initial, (deviations - values) @ case.initial


def test_reference_values():
    files = {k: v for k, v in json.loads(reference_file("expected.json").read_text()).items() if k.endswith(".csv")}
    assert len(files) == 5
    for name, case in files.items():
        game = drmg.load_game(reference_file(name), horizon=case.pop("horizon"), initial=case.pop("initial"))
        for key, value in case.items():
            assert drmg.solve(game, EXPECTED[key]).values == pytest.approx(value, rel=1e-6, abs=1e-6), (name, key)


@pytest.mark.parametrize("notion", NOTIONS)
@pytest.mark.parametrize("kind", BALLS)
def test_evaluate_and_solve_agree_with_the_oracle(kind, notion):
    for seed in range(6):
        case = awkward_game([seed, len(kind), len(notion)])
        radii = np.random.default_rng(seed).choice([0, 0.05, 0.4], len(case.legal))
        joint = random_joint(case, seed, product=notion == "nash")
        check = drmg.evaluate(case.game, joint, BALLS[kind](radii), notion)
        values, gains = oracle_of(case, joint, kind, radii, notion)
        assert check.values == pytest.approx(values, abs=1e-7)
        assert check.gains == pytest.approx(gains, abs=1e-7)
        plan = drmg.solve(case.game, BALLS[kind](radii), notion)
        values, gains = oracle_of(case, plan.policy.joint, kind, radii, notion)
        assert plan.values == pytest.approx(values, abs=1e-7)
        assert gains.max() < 1e-7


@pytest.mark.parametrize("kind", BALLS)
def test_values_never_rise_with_the_radius_and_start_at_the_ordinary_ones(kind):
    for seed in range(20):
        case = awkward_game(seed)
        joint = random_joint(case, seed)
        values = [drmg.evaluate(case.game, joint, BALLS[kind](r)).values for r in (0, 1e-6, 0.01, 0.3, 1)]
        assert np.diff(values, axis=0).max() <= 1e-10
        assert values[0] == pytest.approx(oracle_of(case, joint, "tv", [0] * len(case.legal), "cce")[0])


@pytest.mark.parametrize("notion", NOTIONS)
@pytest.mark.parametrize("kind", BALLS)
def test_the_best_response_and_the_worst_model_can_be_played(kind, notion):
    for seed in range(6):
        case = awkward_game(seed)
        ball = BALLS[kind](0.2)
        check = drmg.evaluate(case.game, random_joint(case, seed, product=notion == "nash"), ball, notion)
        for agent, (value, gain) in enumerate(zip(check.values, check.gains, strict=True)):
            deviated = drmg.evaluate(case.game, check.best_response(agent), ball, notion)
            assert deviated.values[agent] == pytest.approx(value + gain, abs=1e-8)
            played = drmg.evaluate(check.worst_model(agent), check.policy, drmg.TV(0))
            assert played.values[agent] == pytest.approx(value, abs=1e-8)


@pytest.mark.parametrize("kind", BALLS)
def test_relabelling_and_rescaling(kind):
    for seed in range(10):
        case = awkward_game(seed, agents=2)
        rng = np.random.default_rng(seed)
        joint = random_joint(case, seed)
        (states, first, second) = case.transitions.shape[1:4]
        s = rng.permutation(states)
        a = rng.permutation(first)
        b = rng.permutation(second)

        def shuffled(array, s=s, a=a, b=b):
            return array[:, s][:, :, a][:, :, :, b].swapaxes(2, 3)

        settings = case.settings | {
            "initial": case.initial[s],
            "terminal": [int(np.argmax(s == state)) for state in case.terminal],
            "legal": [case.legal[1][s][:, b], case.legal[0][s][:, a]],
        }
        rewards = [1e6 * shuffled(own)[..., s] for own in case.rewards[::-1]]
        other = drmg.MarkovGame.from_arrays(shuffled(case.transitions)[..., s], rewards, **settings)
        before = drmg.evaluate(case.game, joint, BALLS[kind]([0.1, 0.3]), "ce")
        after = drmg.evaluate(other, shuffled(joint), BALLS[kind]([0.3, 0.1]), "ce")
        assert after.values[::-1] / 1e6 == pytest.approx(before.values, abs=1e-9)
        assert after.gap / 1e6 == pytest.approx(before.gap, abs=1e-9)


def test_a_terminal_state_is_the_best_one_under_negative_rewards():
    game = drmg.MarkovGame.from_arrays([[[0.9, 0.1]], [[0, 1]]], [[[-10], [0]]], horizon=30, terminal=[1])
    assert drmg.solve(game, drmg.TV(0)).values[0] == pytest.approx(-100 * (1 - 0.9**30))
    assert drmg.solve(game, drmg.TV(0.05)).values[0] == pytest.approx(-200 * (1 - 0.95**30))


def test_the_worst_case_acts_on_rewards_too():
    rewards = np.zeros((1, 1, 2, 1, 2))
    rewards[..., 1] = 1
    game = drmg.MarkovGame.from_arrays(np.full((2, 1, 2), 0.5), rewards, horizon=1)
    assert drmg.solve(game, drmg.TV(0.1)).values[0] == pytest.approx(0.4)


def test_a_correlated_policy_is_refused_as_nash():
    game = drmg.MarkovGame.from_arrays(np.ones((1, 2, 2, 1)), np.zeros((2, 1, 2, 2)), horizon=2, states=["x"])
    with pytest.raises(drmg.DrmgError, match="correlates the agents in state 'x' at step 0"):
        drmg.evaluate(game, np.eye(2)[None] / 2, drmg.TV(0.1), "nash")


def ring(states):
    layout = Layout.from_masks(
        horizon=5, states=range(states), agents=["a"], actions=[[0]], terminal=np.zeros(states, bool)
    )
    following = (np.arange(states) + 1) % states
    return drmg.MarkovGame.from_rows(layout, np.arange(states + 1), following, np.ones(states), np.ones((states, 1)))


def test_a_ring_of_50000_states_is_solved_in_megabytes():
    drmg.solve(ring(3), drmg.TV(0.1))
    tracemalloc.start()
    values = drmg.solve(ring(50_000), drmg.TV(0.1)).values
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert values[0] == pytest.approx(5)
    assert peak < 50e6


@pytest.mark.parametrize("kind", BALLS)
def test_results_do_not_depend_on_the_thread_count(kind, monkeypatch):
    game = drmg.load_game("random", states=3001, horizon=3)
    plans = []
    for threads in "13":
        monkeypatch.setenv("DRMG_THREADS", threads)
        plans.append(drmg.solve(game, BALLS[kind](0.1)))
    assert np.array_equal(plans[0].state_values, plans[1].state_values)
    assert np.array_equal(plans[0].policy.joint, plans[1].policy.joint)
    assert drmg.evaluate(game, plans[1].policy, BALLS[kind](0.1)).gap < 1e-8


def test_a_result_or_a_table_given_as_a_policy_is_named():
    game = drmg.load_game("random")
    ball = drmg.TV(0.1)
    plan = drmg.solve(game, ball)
    for wrong, advice in ((plan, r"pass its \.policy"), (plan.policy.to_table(), "from_table")):
        with pytest.raises(drmg.DrmgError, match=advice):
            drmg.evaluate(game, wrong, ball)
