import re
import warnings

import numpy as np
import numpy_mornavi
import oracles
import pytest
from cases import BALLS, NOTIONS, reference_file
from mornavi_probe import after_playing, rewards_of, started
from validity import negative

import drmg
from drmg.model.errors import DrmgWarning

SCALE = 1e-4


@pytest.mark.parametrize(("kind", "scale"), [("tv", 1e-4), ("tv", 1.0), ("kl", 1e-3)])
def test_its_q_values_follow_the_formulas_and_its_plan_is_their_equilibrium(kind, scale):
    game = drmg.load_game("random", states=5, horizon=3)
    counts, policy, high, low = after_playing(game, BALLS[kind](0.2), 400, scale)
    _, *expected = numpy_mornavi.plan(counts, rewards_of(game), kind, 0.2, 400, scale, lambda _, step: policy[step])
    assert counts.sum() == 1200
    assert np.array([high, low]) == pytest.approx(np.array(expected), abs=1e-8)
    for step, state in np.ndindex(3, 5):
        payoffs = high[step, :, state].reshape(2, 3, 3)
        joint = policy[step, state].reshape(3, 3)
        assert oracles.stage_violation(payoffs, joint, "cce") < 1e-8
        assert (payoffs * joint).sum() == pytest.approx(oracles.best_welfare(payoffs, "cce"))


@pytest.mark.parametrize("notion", NOTIONS)
@pytest.mark.parametrize("kind", ["tv", "kl"])
def test_at_a_small_bonus_scale_the_gap_falls_and_regret_is_sublinear(kind, notion):
    game = drmg.load_game("random", states=6, horizon=4, seed=1, terminal=kind == "tv")
    scale = 1e-3
    run = drmg.learn(
        game, BALLS[kind](0.1), algorithm="mornavi", equilibrium=notion, episodes=10_000, bonus_scale=scale
    )
    history = run.history
    early = history[history.episodes <= 1000].iloc[-1]
    last = history.iloc[-1]
    assert last.gap < min(0.05, 0.1 * history.gap.iloc[0])
    assert np.log(last.regret / early.regret) / np.log(last.episodes / early.episodes) < 0.8
    assert last.gap == pytest.approx(drmg.evaluate(game, run.policy, BALLS[kind](0.1), notion).gap)
    assert run.certificate is None
    assert "certificate" not in history


def test_regret_is_the_sum_of_the_gaps_played():
    game = drmg.load_game("random", states=3, horizon=2)
    total = 0.0
    learner, source = started(game, drmg.TV(0.1), 60, SCALE)
    for _ in range(60):
        total += drmg.evaluate(game, learner.result().played, drmg.TV(0.1)).gap
        source.train(learner, 1)
    run = drmg.learn(game, drmg.TV(0.1), algorithm="mornavi", episodes=60, bonus_scale=SCALE)
    assert run.history.regret.iloc[-1] == pytest.approx(total)
    assert total > 1


def test_at_full_scale_the_bounds_enclose_the_value():
    history = drmg.learn(negative(0), drmg.TV(0.1), algorithm="mornavi", episodes=300).history
    assert (history.lower_0 <= history.value_0).all()
    assert (history.upper_0 >= history.value_0).all()


def test_rewards_outside_the_unit_range_are_scaled():
    game = drmg.load_game(reference_file("mdp/riverswim.csv"), horizon=10)
    run = drmg.learn(game, drmg.TV(0.1), algorithm="mornavi", episodes=20_000, bonus_scale=1e-5)
    assert run.history.gap.iloc[-1] < 1.0


def test_the_baseline_ignores_the_ball_and_is_judged_by_it():
    transitions = np.zeros((4, 2, 4))
    transitions[0, 0, 2] = 1
    transitions[0, 1, [1, 3]] = [0.8, 0.2]
    transitions[1:, :, 3] = 1
    game = drmg.MarkovGame.from_arrays(transitions, np.repeat([[[0], [1], [0.6], [0]]], 2, axis=2), horizon=2)
    settings = {"episodes": 3000, "bonus_scale": 0.02}
    runs = {name: drmg.learn(game, drmg.KL(0.3), algorithm=name, **settings) for name in ("mornavi", "multi-nash-vi")}
    assert runs["mornavi"].policy.act(0, 0) == (0,)
    assert runs["multi-nash-vi"].policy.act(0, 0) == (1,)
    assert runs["multi-nash-vi"].history.gap.iloc[-1] > 0.1


@pytest.mark.parametrize(
    ("ball", "settings", "message"),
    [
        (drmg.ChiSquare(0.1), {}, "only TV and KL"),
        (drmg.KL(0), {}, "divides by the radius"),
        (drmg.TV(0.1), {"constants": {"c9": 1}}, "c1, c2, c"),
        (drmg.TV(0.1), {"bonus_scale": -1}, "bonus_scale"),
    ],
)
def test_bad_settings(ball, settings, message):
    with pytest.raises(drmg.DrmgError, match=message):
        drmg.learn(drmg.load_game("random"), ball, algorithm="mornavi", episodes=5, **settings)


@pytest.mark.parametrize(
    ("algorithm", "ball"), [("mornavi", drmg.TV(0.1)), ("mornavi", drmg.KL(0.1)), ("multi-nash-vi", drmg.TV(0))]
)
@pytest.mark.parametrize("seed", [3, 4])
def test_a_swamped_run_says_why_and_names_a_scale_that_learns(algorithm, ball, seed):
    game = drmg.load_game("random", states=5, horizon=4, seed=seed)
    with pytest.warns(DrmgWarning, match="swamps the values") as caught:
        drmg.learn(game, ball, algorithm=algorithm, episodes=1500)
    (warning,) = caught
    assert warning.filename == __file__
    scale = float(re.search(r"Try bonus_scale=([^,]+),", str(warning.message))[1])
    with warnings.catch_warnings(action="error", category=DrmgWarning):
        run = drmg.learn(game, ball, algorithm=algorithm, episodes=1500, bonus_scale=scale)
    uniform = drmg.evaluate(game, drmg.Policy.uniform(game.layout), ball).gap
    assert run.history.gap.iloc[-1] < uniform / 3


def test_at_the_full_bonus_all_upper_values_tie_and_only_the_first_joint_action_is_played():
    game = drmg.load_game("random", states=5, horizon=3)
    counts, policy, high, _ = after_playing(game, drmg.TV(0.1), 400, 1.0)
    assert (high == 3).all()
    assert (policy[..., 0] == 1).all()
    assert counts[:, :, 0].sum() == counts.sum()


def test_the_bonus_is_not_blamed_for_a_run_that_is_only_short():
    with warnings.catch_warnings(action="error", category=DrmgWarning):
        run = drmg.learn(drmg.load_game("random"), drmg.TV(0.1), algorithm="mornavi", episodes=5, bonus_scale=1e-7)
    assert run.history.width.iloc[-1] > 5 / 2  # half of the range of values


def test_a_users_bonus_can_restate_the_papers():
    def papers(rows):
        size = rows.states**2 * rows.joint_actions * rows.horizon**2 * rows.episodes**1.5
        logarithm = np.log(size / rows.failure)
        per_visit = rows.reward_span * rows.horizon**2 * rows.states * logarithm / rows.visits
        spread = np.sqrt(logarithm * rows.variance / rows.visits) + 2 * rows.width / rows.horizon
        return spread + per_visit + rows.reward_span / np.sqrt(rows.episodes)

    game = drmg.load_game("random", states=3, horizon=3)
    settings = {"episodes": 150, "bonus_scale": SCALE}
    built_in, own = (drmg.learn(game, drmg.TV(0.1), algorithm="mornavi", bonus=b, **settings) for b in (None, papers))
    assert own.history.to_numpy() == pytest.approx(built_in.history.to_numpy(), abs=1e-8)
    other = drmg.learn(game, drmg.TV(0.1), algorithm="mornavi", bonus=lambda rows: 0 * rows.visits, **settings)
    assert other.history.regret.iloc[-1] != pytest.approx(own.history.regret.iloc[-1])


@pytest.mark.parametrize("bonus", [lambda rows: np.ones((7, 7)), lambda rows: np.nan * rows.visits, 3])
def test_a_faulty_bonus_gets_a_clear_error(bonus):
    with pytest.raises(drmg.DrmgError, match="bonus"):
        drmg.learn(drmg.load_game("random"), drmg.TV(0.1), algorithm="mornavi", episodes=5, bonus=bonus)
