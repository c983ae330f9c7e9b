import math
import pickle

import numpy as np
import pandas as pd
import pytest
from cases import awkward_game
from distance_runs import KINDS, drop_the_margin, proved_and_true, row_distances
from shifts import ORDINARY, best_of, pier, quarry, worth

import drmg


def dense_pair(seed, share):
    rng = np.random.default_rng(seed)
    modelled, other = rng.dirichlet(np.full(4, 3.0), (2, 4, 2, 2))
    rewards = rng.random((2, 4, 2, 2))
    real = modelled + share * (other - modelled)
    return modelled, real, *(drmg.MarkovGame.from_arrays(each, rewards, horizon=5) for each in (modelled, real))


@pytest.mark.parametrize("kind", KINDS)
def test_the_distance_is_free_of_sampling_noise(kind):
    modelled, real, model, world = dense_pair(0, 1.0)
    log = drmg.play(world, episodes=1500)
    truth = row_distances(kind, real, modelled)[log.state, log.action_0, log.action_1].mean()
    fit = drmg.calibrate(model, log, kind)
    assert fit.radius == pytest.approx(truth, rel=0.15)
    assert fit.interval[0] < truth < fit.interval[1]
    assert 0.4 * truth < fit.at_least < truth

    unshifted = drmg.calibrate(model, drmg.play(model, episodes=40), kind)
    assert unshifted.radius < truth / 8
    assert unshifted.at_least == 0


def test_the_proved_distance_holds_and_the_check_can_fail(monkeypatch):
    proved, true = np.transpose([proved_and_true(seed) for seed in range(45)])
    assert (proved > true).sum() <= 1
    assert (proved > 0).sum() >= 5
    drop_the_margin(monkeypatch)
    assert sum(np.greater(*proved_and_true(seed)) for seed in range(0, 45, 3)) > 1


def test_an_error_carries_over_to_rows_never_played():
    model, real = quarry(), quarry(fall=0.15)
    fit = drmg.calibrate(model, drmg.play(real, best_of(model), episodes=300))
    table = fit.game.to_table()
    falls = table[(table.action_truck == "long") & (table.next_state == "fell")].probability
    assert falls.between(0.003, 0.08).all()  # the model says 0.0002, and the truth is 0.015
    assert worth(real, drmg.solve(fit.game, fit.ball).policy) == pytest.approx(worth(real, best_of(real)))
    assert "errs in a like way" in str(fit)


@pytest.mark.parametrize("kind", KINDS)
def test_the_ball_is_narrow_where_data_are_plenty(kind):
    *_, model, real = dense_pair(1, 1.0)
    always = np.zeros((4, 2, 2))
    always[:, 0, 0] = 1
    ball = drmg.calibrate(model, drmg.play(real, always, episodes=500), kind).ball
    unshifted = drmg.calibrate(model, drmg.play(model, always, episodes=500), kind).ball
    assert type(ball) is kind
    radius = ball.radius.function
    assert radius(0, 0, (1, 1)) > 4 * radius(0, 0, (0, 0)) > 0
    assert radius(0, 0, (1, 1)) > 3 * unshifted.radius.function(0, 0, (1, 1))
    by_function = ball.with_radius(lambda *row: radius(*row))
    assert drmg.solve(model, pickle.loads(pickle.dumps(ball))).values == pytest.approx(
        drmg.solve(model, by_function).values
    )


def test_a_deterministic_model_learns_to_slip():
    model, real = pier(), pier(veer=0.3)
    log = drmg.play(real, best_of(model), episodes=100)
    fit = drmg.calibrate(model, log, drmg.TV)
    assert fit.radius == pytest.approx(0.3, abs=0.07)
    assert worth(real, drmg.solve(fit.game, fit.ball).policy) > worth(real, best_of(real)) - 0.3
    assert worth(real, best_of(model)) < worth(real, best_of(real)) - 2
    assert fit.rows.impossible.sum() > 50
    assert "calls impossible" in str(fit)
    assert "keeps the model's support" not in str(fit)
    for ball in (drmg.KL, drmg.ChiSquare, drmg.TV(0, support="nominal")):
        assert "keeps the model's support covers none" in str(drmg.calibrate(model, log, ball))
    under_kl = drmg.calibrate(model, log, drmg.KL)
    assert under_kl.radius == under_kl.at_least == math.inf
    assert np.isfinite(drmg.solve(under_kl.game, under_kl.ball).values).all()


def test_states_and_actions_that_the_model_lacks():
    def outcomes(bend, joint_action):
        if bend == "stuck":
            yield 1.0, 3, -5.0
        else:
            yield 0.8, bend + 1, -1.0 if joint_action == ("short",) else -2.0
            yield 0.1, "stuck", -1.0
            yield 0.1, "sold", 0.0

    def actions(bend):
        return {"truck": ["tow"] if bend == "stuck" else ["short", "long"]}

    real = drmg.MarkovGame.from_function(outcomes, initial=0, actions=actions, horizon=3, terminal=[3, "sold"])
    fit = drmg.calibrate(quarry(), drmg.play(real, episodes=2000))
    assert {"stuck", "sold"} < set(fit.game.states)
    assert "sold" in fit.game.terminal
    assert "states that the model lacks: " in str(fit)
    assert "state 'stuck', action 'tow'" in str(fit)
    plan = drmg.solve(fit.game, ORDINARY)
    assert plan.policy.act(1, "stuck") == ("tow",)
    assert plan.values[0] == pytest.approx(worth(real, best_of(real)), abs=0.15)


@pytest.mark.parametrize("noise", [0.0, 0.01, 2.0])
def test_other_rewards_are_corrected_and_are_no_distance(noise):
    real = quarry(toll=1.5)
    log = drmg.play(real, episodes=1000)
    log["reward_truck"] += np.random.default_rng(0).normal(0, noise, len(log))
    fit = drmg.calibrate(quarry(), log, drmg.KL)
    assert fit.radius < 0.01
    assert fit.at_least == 0
    assert "compares next states alone" in str(fit)
    assert worth(fit.game, best_of(real)) == pytest.approx(worth(real, best_of(real)), abs=0.35)


def test_the_corrected_rewards_add_up_to_the_logs_when_errors_are_skewed():
    def shop(spoil):
        def outcomes(stock, joint_action):
            yield 0.5, 1, 1.0
            yield 0.5 - spoil, 0, 0.0
            yield spoil, 0, -20.0 * (1 + stock)

        return drmg.MarkovGame.from_function(outcomes, initial=0, actions=[range(6)], horizon=8)

    log = drmg.play(shop(0.1), episodes=300)
    log["reward_0"] += np.random.default_rng(0).normal(0, 0.1, len(log))
    game = drmg.calibrate(shop(0.01), log).game
    assert worth(game, drmg.Policy.uniform(game.layout)) == pytest.approx(log.reward_0.sum() / 300, abs=1.5)


def test_one_disaster_is_not_averaged_away():
    model = quarry(fall=0.0, states=["fell"])
    log = drmg.play(model, best_of(model), episodes=100)
    log.loc[10, "reward_truck"] = -1000.0
    fit = drmg.calibrate(model, log)
    assert "and paid [-1000.0]" in str(fit)
    assert worth(fit.game, best_of(model)) < -3 - 3


@pytest.mark.parametrize("seed", range(12))
def test_any_game_beside_any_other(seed):
    """Legal actions, terminal states, steps that differ, and a real system that shares nothing with the model."""
    case = awkward_game(seed)
    settings = case.settings | {"initial": 0}
    model = case.game.starting_from(0)
    real = drmg.MarkovGame.from_arrays(
        np.roll(case.transitions, 1, axis=-1)[: model.layout.layers], case.rewards[:, : model.layout.layers], **settings
    )
    fit = drmg.calibrate(model, drmg.play(real, episodes=4000, seed=seed), KINDS[seed % 3])
    uniform = drmg.Policy.uniform(model.layout)
    assert worth(fit.game, uniform) == pytest.approx(worth(real, uniform), abs=0.1 * model.horizon)
    assert np.isfinite(drmg.solve(fit.game, fit.ball).values).all()
    policy = best_of(model)
    change = worth(fit.game, policy) - worth(model, policy)
    assert fit.rows.filter(like="effect").to_numpy().sum() == pytest.approx(change, abs=1e-9)
    assert fit.rows.visits.sum() == fit.steps


def test_the_log_may_be_a_shuffled_file_with_its_agents_in_another_order(tmp_path):
    model = drmg.load_game("intersection")
    log = drmg.play(drmg.load_game("intersection", failure=0.7), episodes=300)
    clean = drmg.calibrate(model, log)
    drmg.write_table(log.sample(frac=1, random_state=0).iloc[:, ::-1], tmp_path / "log.csv")
    fit = drmg.calibrate(model, tmp_path / "log.csv")
    assert (fit.radius, fit.at_least) == pytest.approx((clean.radius, clean.at_least))
    assert clean.at_least > 0
    pd.testing.assert_frame_equal(fit.rows, clean.rows)
    drmg.save(fit.game, tmp_path / "game.drmg")
    assert drmg.load(tmp_path / "game.drmg").caveat == f"an estimate from a model and {len(log):,} real steps"


def test_endings_that_the_log_does_not_name():
    model = quarry()
    log = drmg.play(quarry(fall=0.15), episodes=300)
    unnamed = log.assign(next_state=log.next_state.where(~log.terminated, None))
    fit = drmg.calibrate(model, unnamed)
    assert fit.radius == pytest.approx(drmg.calibrate(model, log).radius, abs=0.02)
    assert fit.game.states == model.states


def coin(rewards=(0.0, 1.0), chance=0.5, **rules):
    def outcomes(side, joint_action):
        yield 1 - chance, "tails", rewards[0]
        yield chance / 2, "heads", rewards[1]
        yield chance / 2, "heads", rewards[-1]

    return drmg.MarkovGame.from_function(outcomes, initial="tails", actions=[["toss"]], **{"horizon": 3} | rules)


def without_last_states(log, **columns):
    last = log.step == log.step.max()
    return log.assign(next_state=log.next_state.astype(object).where(~last, None), **dict.fromkeys(columns, last))


@pytest.mark.parametrize(
    ("model", "saved"),
    [
        (coin(horizon=1), without_last_states),
        (coin(final_reward=lambda side: 5.0 * (side == "heads")), without_last_states),
        (coin(), lambda log: without_last_states(log, terminated=True)),
        (coin((0.0, -10 / 3), chance=0.04), lambda log: log.round(2)),
        (coin((0.0, 0.1 + 0.2, 0.3)), lambda log: log.astype({"reward_0": "float32"})),
        (coin((0.0, 1.0, 1.004)), lambda log: log.round(2)),
    ],
)
def test_a_right_model_is_not_proved_wrong_by_how_the_log_was_saved(model, saved):
    fit = drmg.calibrate(model, saved(drmg.play(model, episodes=1000)), drmg.KL)
    assert fit.at_least == 0
    assert fit.radius < 0.01
    assert fit.game.states == model.states


def test_a_price_that_changed_for_one_rare_action_stays_with_it():
    def press(repair):
        def outcomes(state, joint_action):
            paid = {"run": 10.0, "service": -12.0, "repair": -repair}[joint_action[0]]
            yield 0.97, "up", paid
            yield 0.03, "down", paid

        def actions(state):
            return [["repair"] if state == "down" else ["run", "service"]]

        return drmg.MarkovGame.from_function(outcomes, initial="up", actions=actions, horizon=10)

    fit = drmg.calibrate(press(30), drmg.play(press(120), best_of(press(30)), episodes=100))
    paid = fit.game.to_table().groupby("action_0", observed=True).reward_0.mean()
    assert paid.to_dict() == pytest.approx({"repair": -120, "run": 10, "service": -12}, abs=0.1)
    assert fit.rows.pays_more_0[0] == pytest.approx(-90, abs=0.1)


def test_other_starts():
    fit = drmg.calibrate(quarry(), drmg.play(quarry().starting_from(1), episodes=50))
    assert fit.game.initial[fit.game.states.index(1)] > 0.95
    assert "do not start as" in str(fit)


def test_a_simulator_is_estimated():
    def step(wear, joint_action, rng):
        return min(2, wear + (rng.random() < 0.5)), 1 - wear / 2

    press = drmg.Simulator.from_function(step, initial=0, actions={"crew": ["run"]}, horizon=3)
    fit = drmg.calibrate(press, drmg.play(press, episodes=100))
    assert fit.radius < 0.05
    assert "the model as estimated from 30,000 draws a row" in str(fit)


def test_refusals():
    model = quarry()
    log = drmg.play(model, episodes=20)
    for arguments, message in (
        ((model, log, drmg.Contamination), "drmg.TV, drmg.KL or drmg.ChiSquare, not Contamination"),
        ((model, log, "tv"), "not 'tv'"),
        ((quarry(names=("near", "far")), log), "Check that the labels agree"),
        ((quarry(horizon=2), log), "below the horizon, 2"),
        ((log, model), "needs a MarkovGame"),
        ((drmg.MarkovGame.from_log(log[:3], horizon=3, actions=[["short", "long"]]), log), "must speak of every row"),
        ((drmg.load_game("congestion"), log), "counts of actions"),
    ):
        with pytest.raises(drmg.DrmgError, match=message):
            drmg.calibrate(*arguments)


def mills(wear):
    """Each mill's state is its wear. Only running hard can add to it."""

    def outcomes(state, joint):
        own = [
            [(1 - wear * (how == "hard"), worn), (wear * (how == "hard"), min(worn + 1, 3))]
            for worn, how in zip(state, joint, strict=True)
        ]
        paid = [(1.3 if how == "hard" else 1.0) * (3 - worn) for worn, how in zip(state, joint, strict=True)]
        return [(p * q, (first, second), paid) for p, first in own[0] for q, second in own[1]]

    actions = {"press": ["hard", "gentle"], "kiln": ["hard", "gentle"]}
    return drmg.MarkovGame.from_function(outcomes, initial=(0, 1), actions=actions, horizon=5)


def test_an_export_whose_agents_sort_differently_from_the_models_is_not_misread():
    model = mills(0.3)
    played = drmg.play(model, episodes=60)
    lines = [
        (
            line.episode,
            line.step,
            name,
            line.state[part],
            getattr(line, f"action_{name}"),
            getattr(line, f"reward_{name}"),
        )
        for line in played.itertuples()
        for part, name in enumerate(model.agents)
    ]
    export = pd.DataFrame(lines, columns=["episode", "step", "unit", "state", "action", "reward"])
    with pytest.raises(drmg.DrmgError, match=r"order press, kiln.*agent_order"):
        drmg.calibrate(model, drmg.read_log(export, episode="episode", agent="unit"))
    log = drmg.read_log(export, episode="episode", agent="unit", agent_order=model.agents)
    for column in ("state", "action_press", "reward_kiln"):
        assert log[column].tolist() == played[column].tolist()
    assert drmg.calibrate(model, log).radius < 0.05
    with pytest.raises(drmg.DrmgError, match="each of the log's agents once: kiln, press"):
        drmg.read_log(export, episode="episode", agent="unit", agent_order=["press", "oven"])


def test_an_error_in_the_logged_action_need_not_be_in_one_never_taken():
    def machine(hard):
        def outcomes(worn, joint):
            wear, pay = (hard, 1.2) if joint == ("hard",) else (0.08, 1.0)
            return [(1 - wear, worn, pay * (4 - worn)), (wear, min(worn + 1, 4), pay * (4 - worn))]

        return drmg.MarkovGame.from_function(outcomes, initial=0, actions=[["hard", "gentle"]], horizon=8)

    model, real = machine(0.1), machine(0.6)
    hard = drmg.Policy.from_joint(model.layout, np.tile([1.0, 0.0], (5, 1)))
    advice = drmg.recommend(model, drmg.play(real, hard, episodes=100), present=hard)
    truth = drmg.evaluate(real, advice.candidate, ORDINARY).values[0]
    assert advice.decision.candidate.low[0] <= truth <= advice.decision.candidate.high[0] + 0.2
