"""Linear games: the exact evaluator, the solver and DR-CCE-LSI."""

import itertools

import numpy as np
import oracles
import pytest
from cases import BALLS

import drmg
from drmg.model.environment import Observation


def random_parts(seed, states=5, width=3, actions=(2, 3)):
    rng = np.random.default_rng(seed)
    factors = rng.dirichlet(np.ones(states), width) * (rng.permuted(np.tile(range(states), (width, 1)), axis=1) > 0)
    features = rng.dirichlet(np.full(width, 0.5), (states, *actions))
    rewards = rng.normal(rng.choice([-1, 0, 1]), 1, (len(actions), states, *actions))
    settings = {"terminal": [states - 1] * (seed % 2), "discount": (1.0, 0.9)[seed % 3 > 0], "horizon": 3}
    rewards[:, settings["terminal"]] = 0
    settings["initial"] = rng.dirichlet(np.ones(states))
    joint = rng.dirichlet(np.ones(np.prod(actions)), (3, states)).reshape(3, states, *actions)
    return features, rewards, factors / factors.sum(axis=1, keepdims=True), settings, joint


@pytest.mark.parametrize("notion", ["cce", "ce"])
@pytest.mark.parametrize("kind", BALLS)
@pytest.mark.parametrize("seed", range(4))
def test_one_hot_features_give_the_tabular_game(seed, kind, notion):
    _, rewards, factors, settings, joint = random_parts(seed, width=30)
    table = drmg.MarkovGame.from_arrays(factors.reshape(5, 2, 3, 5), rewards, **settings)
    ball = BALLS[kind]([0.1, 0.25])
    game = drmg.LinearGame(
        lambda state, joint: np.eye(30)[6 * state + 3 * joint[0] + joint[1]],
        lambda state, joint: rewards[:, state, *joint],
        factors,
        actions=[range(2), range(3)],
        reward_range=(-10, 10),
        **settings,
    )
    linear, tabular = (drmg.evaluate(each, joint, ball, notion) for each in (game, table))
    assert np.r_[linear.values, linear.gains] == pytest.approx(np.r_[tabular.values, tabular.gains], abs=1e-8)
    assert linear.values_at(1, 2) == pytest.approx(tabular.values_at(1, 2), abs=1e-8)
    plan = drmg.solve(game, ball, notion)
    check = drmg.evaluate(table, plan.policy, ball, notion)
    assert check.gap < 1e-8
    assert plan.values == pytest.approx(check.values, abs=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_each_factor_has_its_own_ball(seed):
    features, rewards, factors, settings, joint = random_parts(seed)
    exposure = [1, 0.4, 0]
    radii = [0.2, 0.35]
    game = drmg.LinearGame(features, rewards, factors, actions=[range(2), range(3)], exposure=exposure, **settings)
    check = drmg.evaluate(game, joint, drmg.TV(radii))
    for agent, deviates in itertools.product(range(2), (False, True)):
        ahead = np.zeros(5)
        for play in joint[::-1]:
            worst = [oracles.tv_by_lp(mu, ahead, radii[agent] * e) for mu, e in zip(factors, exposure, strict=True)]
            payoffs = rewards[agent] + settings["discount"] * features @ worst
            against = (payoffs * play.sum(axis=1 + agent, keepdims=True)).sum(axis=2 - agent)
            ahead = against.max(axis=1) if deviates else (payoffs * play).sum(axis=(1, 2))
            ahead[settings["terminal"]] = 0
        assert check.values[agent] + deviates * check.gains[agent] == pytest.approx(
            settings["initial"] @ ahead, abs=1e-8
        )
    nominal = drmg.evaluate(game.tabular(), joint, drmg.TV(0)).values
    assert drmg.evaluate(game, joint, drmg.TV(0)).values == pytest.approx(nominal)


@pytest.mark.parametrize("stationary", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_learned_weights_approach_each_factors_worst_case(seed, stationary):
    features, rewards, factors, settings, _ = random_parts(seed)
    exposure = [1, 0.4, 0]
    ball = drmg.TV([0.2, 0.35])
    notion = ("cce", "ce", "cce")[seed]
    game = drmg.LinearGame(features, rewards, factors, actions=[range(2), range(3)], exposure=exposure, **settings)
    run = drmg.learn(game, ball, episodes=4000, seed=seed, stationary=stationary, equilibrium=notion, judge=False)
    last = drmg.solve(game, ball, notion).state_values[2]
    for (factor, mu), agent in itertools.product(enumerate(factors), range(2)):
        worst = oracles.tv_by_lp(mu, last[:, agent], ball.radius[agent] * exposure[factor])
        assert run.policy.weights[1, factor, agent] == pytest.approx(game.discount * worst, abs=0.08 * np.ptp(last))
    assert drmg.evaluate(game, run.policy, ball, notion).gap < 0.05
    assert (run.algorithm, run.certificate, run.episodes) == ("dr-cce-lsi", None, 4000)
    assert len(run.history) < 60


def test_robust_agents_decline_the_gamble_and_do_better_when_winners_fail():
    game = drmg.load_game("gamble")
    ordinary, robust = (drmg.learn(game, drmg.TV(radius), episodes=2000).policy for radius in (0, 0.3))
    assert (ordinary.act(0, "start"), robust.act(0, "start")) == ((1, 1), (0, 0))
    stressed = drmg.stress(game, ordinary, drmg.TV(0.3), radii=[0.3]).table.set_index("policy")
    assert stressed.value_first["given"] < stressed.value_first["robust"] - 0.1
    for failure in (0.0, 0.6):
        deployed = drmg.load_game("gamble", failure=failure)
        assert drmg.evaluate(deployed, ordinary, drmg.TV(0)).values == pytest.approx([0.85 - 0.2 * failure] * 2)
        assert drmg.evaluate(deployed, robust, drmg.TV(0)).values == pytest.approx([0.81] * 2)


def lock(depth=6):
    """Only joint action (1, 1) moves on, and only the last room pays well. A room has a billion states."""

    def features(state, joint):
        return np.eye(2 * depth)[2 * state[0] + (joint == (1, 1))]

    def rewards(state, joint):
        return [1.0 if state[0] == depth - 1 else 0.02 * (joint == (0, 0))] * 2

    def factors(factor, rng):
        return min(factor // 2 + 1, depth - 1) * (factor % 2), int(rng.integers(10**9))

    return drmg.LinearGame(
        features, rewards, factors, actions=[[0, 1]] * 2, horizon=depth + 2, reward_range=(0, 1), initial=(0, 0)
    )


def test_the_bonus_opens_a_lock_whose_states_are_never_listed(tmp_path):
    game = lock()
    ball = drmg.TV(0.05)
    run, greedy = (drmg.learn(game, ball, episodes=300, bonus_scale=scale) for scale in (1, 0))
    assert [run.policy.act(room, (room, -1)) for room in range(5)] == [(1, 1)] * 5
    assert greedy.policy.act(0, (0, -1)) == (0, 0)
    assert drmg.LinearPolicy.for_game(game, run.policy.weights).act_as(1, 0, (0, 7), seed=0, episode=0) == 1
    drmg.save(run, tmp_path / "run")
    assert drmg.load(tmp_path / "run").policy.for_game(game).act(0, (0, -1)) == (1, 1)
    for attempt, message in (
        (lambda: drmg.solve(game, ball), "every state listed"),
        (lambda: drmg.evaluate(game, run.policy, ball), "every state listed"),
        (lambda: drmg.save(game, tmp_path / "game"), "features are code"),
    ):
        with pytest.raises(drmg.DrmgError, match=message):
            attempt()


class Ledge:
    """Running pays 1 and ends the episode half the time. Walking pays 0.7 and is safe."""

    agents = ("walker",)
    actions = (("run", "walk"),)
    horizon = 4
    reward_range = (0, 1)

    def __init__(self, lifetime=np.inf):
        self.lifetime = lifetime

    def features(self, state, joint):
        return [1.0, 0.0] if joint == ("run",) else [0.0, 1.0]

    def rewards(self, state, joint):
        return 1.0 if joint == ("run",) else 0.7

    def reset(self, seed):
        self.rng = np.random.default_rng(seed)
        self.lifetime = self.lifetime - 1
        if self.lifetime < 0:
            raise KeyboardInterrupt
        return Observation(self.rng.random())

    def step(self, joint):
        fell = joint == ("run",) and self.rng.random() < 0.5
        return Observation(self.rng.random(), [self.rewards(None, joint)], terminated=fell)


def test_a_live_environment_with_features():
    run = drmg.learn(Ledge(), drmg.TV(0.02), episodes=1500)
    assert [run.policy.act(step, 0.5) for step in range(4)] == [("walk",)] * 3 + [("run",)]
    with pytest.raises(KeyboardInterrupt) as caught:
        drmg.learn(Ledge(lifetime=50), drmg.TV(0.02))
    assert (caught.value.run.episodes, caught.value.run.stopped) == (50, "interrupted")


def test_a_run_on_listed_states_is_repeatable_judged_and_saved(tmp_path):
    game = drmg.load_game("random-linear", discount=0.9)
    ball = drmg.TV(0.1)
    run, again, theory = (drmg.learn(game, ball, episodes=400, bonus=bonus) for bonus in ["practical"] * 2 + ["theory"])
    assert run.history.equals(again.history)
    assert run.history.gap.iloc[-1] < 0.2 * run.history.gap.iloc[0]
    assert run.history.played_gap.iloc[-1] < theory.history.played_gap.iloc[-1]
    drmg.save(run, tmp_path / "run")
    loaded = drmg.load(tmp_path / "run").policy
    assert drmg.evaluate(game, loaded, ball).gap == run.history.gap.iloc[-1]
    for step, state in itertools.product(range(4), range(100)):
        assert run.policy.distribution(step, state) == pytest.approx(loaded.distribution(step, state))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": lambda state, joint: [0.5, 0.6]}, r"features of state 0, joint action \(0,\)"),
        ({"features": lambda state, joint: [1.5, -0.5]}, "must not be negative"),
        ({"features": lambda state, joint: [1.0]}, "1 features but 2 factors"),
        ({"features": np.ones((2, 3, 1))}, r"an array \(S, A1..Am, d\)"),
        ({"rewards": lambda state, joint: np.nan}, "within reward_range"),
        ({"rewards": lambda state, joint: [0, 0]}, "must give 1"),
        ({"reward_range": None}, "reward_range must be"),
        ({"factors": [[1, 0], [0.5, 0.4]]}, "factor 1"),
        ({"factors": lambda factor, rng: 0}, "needs initial="),
        ({"exposure": [1, 1, 1]}, "exposure has 3"),
        ({"terminal": [7]}, "not a state"),
    ],
)
def test_bad_games_are_refused(change, message):
    parts = {"features": lambda state, joint: [0.5, 0.5], "rewards": lambda state, joint: 0, "factors": np.eye(2)}
    parts |= {"actions": [[0, 1]], "horizon": 2, "reward_range": (0, 1)} | change
    for use in (drmg.solve, drmg.learn):
        with pytest.raises(drmg.DrmgError, match=message):
            use(drmg.LinearGame(**parts), drmg.TV(0.1))


def test_what_a_linear_game_cannot_do_is_refused():
    game = drmg.load_game("gamble")
    ball = drmg.TV(0.1)
    check = drmg.evaluate(game, drmg.Policy.uniform(game.layout), ball)
    for attempt, message in (
        (lambda: drmg.learn(game, drmg.KL(0.1)), "only TV"),
        (lambda: drmg.learn(game, drmg.TV(0.1, support="nominal")), "to any state"),
        (lambda: drmg.learn(game, ball, target_gap=0.1), "proves nothing"),
        (lambda: drmg.learn(game, ball, algorithm="certified"), "cannot learn a linear game"),
        (lambda: drmg.learn(game.tabular(), ball, algorithm="dr-cce-lsi"), "needs a LinearGame"),
        (lambda: check.worst_model(0), "surround its factors"),
        (lambda: check.best_response(0), "surround its factors"),
    ):
        with pytest.raises(drmg.DrmgError, match=message):
            attempt()
