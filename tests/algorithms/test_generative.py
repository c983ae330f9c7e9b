"""Simulators, DR-NVI and the certified generative learner."""

import numpy as np
import pytest
from cases import BALLS, NOTIONS, awkward_game, reference_file
from simulators import Counted, gamble, simulator_of

import drmg
from drmg.model.errors import ContradictionError

ALGORITHMS = {"certified": drmg.TV, "dr-nvi": drmg.TV, "q-ftrl": drmg.Contamination}


def coin(function=None, **changes):
    fair = function or (lambda states, actions, rng: (rng.integers(2, size=len(states)), actions * 1.0))
    settings = {"states": ["heads", "tails"], "actions": [[0, 1], [0, 1]], "horizon": 2, "reward_range": (0, 1)}
    return drmg.Simulator(fair, **settings | changes)


def values_as_drawn(case, policy, ball):
    """No draw shows the reward of an outcome that cannot happen, so a simulator's game is a table without those."""
    game = case.game
    table = case.game.to_table()
    if game.fixed_rewards:
        return drmg.evaluate(game, policy, ball).values
    settings = {"horizon": game.horizon, "discount": game.discount, "terminal": case.terminal}
    drawn = drmg.MarkovGame.from_table(table[table.probability > 0], initial=dict(enumerate(case.initial)), **settings)
    return drmg.evaluate(drawn, policy, ball).values


@pytest.mark.parametrize("algorithm", ["certified", "dr-nvi"])
@pytest.mark.parametrize("seed", range(10))
def test_a_simulator_is_learned_as_its_game(algorithm, seed):
    case = awkward_game(seed)
    ball = list(BALLS.values())[seed % 5](0.1)
    notion = NOTIONS[seed % 3]
    for source in (case.game, simulator_of(case)):
        run = drmg.learn_generative(source, ball, samples=400_000, algorithm=algorithm, equilibrium=notion, seed=seed)
        check = drmg.evaluate(case.game, run.policy, ball, notion)
        assert check.gap < 0.1
        assert ("gap" in run.history) == (source is case.game)
        if algorithm == "certified":
            assert check.gap <= run.certificate.gap
            assert (check.values >= run.certificate.values).all()
        else:
            assert run.certificate is None
            values = check.values if source is case.game else values_as_drawn(case, run.policy, ball)
            assert run.history.filter(like="estimate").iloc[-1].to_numpy() == pytest.approx(values, abs=0.15)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("samples", [64, 1001, 70_001])
def test_every_draw_is_counted_and_the_budget_holds(algorithm, samples):
    counted = Counted(coin().function)
    reports = []
    run = drmg.learn_generative(
        coin(counted),
        ALGORITHMS[algorithm](0.1),
        samples=samples,
        algorithm=algorithm,
        progress=lambda *news: reports.append(news),
    )
    assert 0.7 * samples <= counted.draws == run.samples == run.history.samples.iloc[-1] <= samples
    assert reports[-1][:2] == (run.samples, samples)
    assert counted.calls < 500


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_seed_decides_the_run(algorithm):
    game = drmg.load_game("random")
    ball = ALGORITHMS[algorithm](0.1)
    first, again, other = (
        drmg.learn_generative(game, ball, samples=5000, algorithm=algorithm, seed=seed).history for seed in (1, 1, 2)
    )
    assert first.equals(again)
    assert not first.equals(other)


@pytest.mark.parametrize("algorithm", ["certified", "dr-nvi"])
def test_the_gap_falls(algorithm):
    game = drmg.load_game("random:terminal=true,seed=3")
    ball = drmg.TV(0.1)
    gaps = drmg.learn_generative(game, ball, samples=1_000_000, algorithm=algorithm).history.gap
    assert drmg.evaluate(game, drmg.Policy.uniform(game.layout), ball).gap > 0.5
    assert gaps.iloc[-1] < 0.01 < 0.05 < gaps.iloc[0]


@pytest.mark.parametrize("algorithm", ["certified", "dr-nvi"])
def test_each_agent_heeds_its_own_radius(algorithm):
    run = drmg.learn_generative(gamble(), drmg.KL([0.4, 0.0]), samples=50_000, algorithm=algorithm)
    assert run.policy.act(0, "start") == ("safe", "risky")


def test_steps_may_keep_their_own_counts():
    game = drmg.load_game("random:seed=4")
    run = drmg.learn_generative(game, drmg.KL(0.1), samples=2_000_000, algorithm="dr-nvi", stationary=False)
    assert run.samples % (game.horizon * game.layout.row_count) == 0
    assert run.policy.layout.layers == game.horizon
    assert run.history.gap.iloc[-1] < 0.02


@pytest.mark.parametrize("algorithm", ["certified", "dr-nvi"])
def test_a_game_over_counts_is_learned_by_its_rows(algorithm):
    game = drmg.load_game("channel")
    ball = drmg.TV(0.05)
    run = drmg.learn_generative(game, ball, samples=1_000_000, algorithm=algorithm)
    assert run.history.gap.iloc[-1] < drmg.evaluate(game, drmg.Policy.uniform(game.layout), ball).gap / 10
    assert run.certificate is None or run.history.gap.iloc[-1] <= run.certificate.gap
    with pytest.raises(drmg.DrmgError, match="counts of actions"):
        drmg.learn_generative(game, drmg.Contamination(0.05), samples=1_000_000, algorithm="q-ftrl")


def test_noise_is_averaged_only_when_declared():
    noisy = coin(lambda states, actions, rng: (states, 0.2 * actions + 0.8 * rng.random(actions.shape)))
    with pytest.raises(ContradictionError, match="noisy_rewards=True"):
        drmg.learn_generative(noisy, drmg.KL(0.5), samples=50_000)
    run = drmg.learn_generative(noisy, drmg.KL(0.5), samples=50_000, algorithm="dr-nvi", noisy_rewards=True)
    assert run.history.estimate_0.iloc[-1] == pytest.approx(1.2, abs=0.02)


def samples_to_certify(game, ball, target, allocation, samples):
    run = drmg.learn_generative(game, ball, samples=samples, target_gap=target, allocation=allocation, judge=False)
    assert (run.stopped == "target") == (run.certificate.gap <= target)
    assert (run.history.certificate.iloc[:-1] > target).all()
    return run.samples if run.stopped == "target" else np.inf


@pytest.mark.parametrize(("ball", "terminal"), [(drmg.TV(0.1), True), (drmg.KL(0.1), False)])
def test_aiming_halves_the_samples_on_random_games(ball, terminal):
    games = [drmg.load_game(f"random:terminal={terminal},seed={seed}") for seed in range(8)]
    aimed, equal = ([samples_to_certify(game, ball, 0.2, way, 10**7) for game in games] for way in ("needs", "equal"))
    assert np.median(np.divide(aimed, equal)) <= 0.5
    assert max(equal) < np.inf


def test_aiming_halves_the_samples_on_soccer():
    game = drmg.load_game(reference_file("soccer.csv"), horizon=8, initial=0)
    ball = drmg.TV(0.05)
    aimed = samples_to_certify(game, ball, 0.25, "needs", 5_000_000)
    assert aimed < np.inf
    assert samples_to_certify(game, ball, 0.25, "equal", 2 * aimed) == np.inf


def test_a_budget_below_one_draw_a_row_still_gives_a_true_certificate():
    run = drmg.learn_generative(drmg.load_game("random"), drmg.TV(0.1), samples=7)
    assert run.samples == 7
    assert run.history.gap.iloc[-1] <= run.certificate.gap


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda s, a, rng: None, "two arrays"),
        (lambda s, a, rng: (s[:1], a), r"must be \(8,\) and \(8, 2\)"),
        (lambda s, a, rng: (s, a.T), r"rewards \(2, 8\)"),
        (lambda s, a, rng: (s + 0.5, a), "integer positions"),
        (lambda s, a, rng: (s + 1, a), r"state 'tails', joint action \(0, 0\), the simulator gave the next state 2"),
        (lambda s, a, rng: (s - 1, a), "next state -1"),
        (lambda s, a, rng: (s, 2 * a), r"paid agent 1 2.0, which contradicts reward_range=\(0, 1\)"),
        (lambda s, a, rng: (s, a * np.nan), "paid agent 0 nan"),
    ],
)
def test_bad_output_of_a_simulator_is_named(function, message):
    with pytest.raises(drmg.DrmgError, match=message):
        drmg.learn_generative(coin(function), drmg.TV(0.1), samples=100)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"states": 0}, "at least 1"),
        ({"states": ["a", "a"]}, "none twice"),
        ({"actions": [[0], []]}, "agent 1 needs at least one action"),
        ({"terminal": ["edge"]}, "'edge', which is not a state"),
        ({"terminal": [False, True]}, "not be a mask"),
        ({"initial": "edge"}, "no state 'edge'"),
        ({"legal": [[[1, 1], [0, 0]], [[1, 1], [1, 1]]]}, "agent 0 has no legal action in state 'tails'"),
        ({"legal": [[1, 1]]}, "one mask an agent"),
        ({"reward_range": (1, 0)}, "reward_range"),
    ],
)
def test_a_bad_description_of_a_simulator_is_named(changes, message):
    with pytest.raises(drmg.DrmgError, match=message):
        coin(**changes)


@pytest.mark.parametrize(
    ("ball", "settings", "message"),
    [
        (drmg.TV(0.1), {"algorithm": "q-ftrl"}, "only Contamination and FictitiousTV"),
        (drmg.KL(0.1), {"algorithm": "v-learning"}, "needs online access"),
        (drmg.Contamination(0.1), {"algorithm": "q-ftrl", "equilibrium": "ce"}, "only equilibrium 'cce'"),
        (drmg.Contamination(0.1), {"algorithm": "q-ftrl", "samples": 15}, "needs 16 samples"),
        (drmg.Contamination(0.1), {"algorithm": "q-ftrl", "rounds": 10**6}, "rounds"),
        (drmg.TV(0.1), {"algorithm": "dr-nvi", "samples": 7}, "at least 8 samples"),
        (drmg.TV(0.1), {"algorithm": "dr-nvi", "target_gap": 0.1}, "cannot stop at target_gap"),
        (drmg.TV(0.1), {"rounds": 3}, "no setting 'rounds'"),
        (drmg.TV(0.1), {"allocation": "best"}, "needs, equal"),
        (drmg.TV([0.1] * 3), {}, "3 radii"),
    ],
)
def test_an_algorithm_says_what_it_takes(ball, settings, message):
    with pytest.raises(drmg.DrmgError, match=message):
        drmg.learn_generative(coin(), ball, **{"samples": 1000} | settings)
