import subprocess
import sys

import numpy as np
import pytest

import drmg
from drmg import KL, TV, DrmgError, evaluate, load_game, solve
from drmg.games.catalogue import GAMES, parse_game


def moves(game, state, *joint):
    """A row's next states with their probabilities, and its rewards."""
    table = game.to_table()
    rows = table[(table.state == state) & (table.filter(like="action") == list(joint)).all(axis=1)]
    return dict(zip(rows.next_state, rows.probability, strict=True)), rows.filter(like="reward").iloc[0].tolist()


@pytest.mark.parametrize("name", ["intersection", "intersection:cars=3", "grid", "fishery:agents=3", "random"])
def test_games_solve_and_survive_a_table(name):
    game = load_game(name)
    plan = solve(game, TV(0.1))
    check = evaluate(drmg.MarkovGame.from_table(game.to_table(), horizon=game.horizon), plan.policy, TV(0.1))
    assert check.gap < 1e-7
    assert check.values == pytest.approx(plan.values)


def test_listing_the_games_loads_no_compiler():
    code = "import sys; from drmg.games.catalogue import GAMES; [game.parameters for game in GAMES.values()]"
    subprocess.run([sys.executable, "-c", code + "; assert not {'numba', 'pandas'} & set(sys.modules)"], check=True)
    assert GAMES["intersection"].parameters["cars"] == 2


@pytest.mark.parametrize("ball", [TV(0.1), KL(0.1)], ids=repr)
def test_robust_cars_brake_early_and_do_better_in_the_worst_case(ball):
    game = load_game("intersection")
    ordinary = solve(game, TV(0))
    robust = solve(game, ball)
    assert ordinary.policy.distribution(0, "far/far") == {("go", "go"): 1}
    assert robust.policy.distribution(0, "far/far") == {("brake", "brake"): 1}
    stressed = evaluate(game, ordinary.policy, ball)
    assert (stressed.values < robust.values - 0.9).all()
    assert stressed.gap > 0.4
    assert (evaluate(game, robust.policy, TV(0)).values < ordinary.values - 0.2).all()
    assert evaluate(game, drmg.Policy.uniform(game.layout), ball).gap > 1.5


@pytest.mark.parametrize("ball", [TV(0), TV(0.1), KL(0.1)], ids=repr)
def test_the_best_correlated_equilibrium_is_a_traffic_light(ball):
    game = load_game("intersection")
    light = solve(game, ball, equilibrium="ce")
    nash = solve(game, ball, equilibrium="nash")
    signals = light.policy.distribution(1, "slow/slow")
    assert set(signals) == {("go", "brake"), ("brake", "go"), ("brake", "brake")}
    assert min(signals.values()) > 0.1
    assert len(nash.policy.distribution(1, "slow/slow")) == 1
    assert light.values_at(1, "slow/slow").sum() > nash.values_at(1, "slow/slow").sum() + 1


def test_every_state_of_the_intersection_is_easy_to_reach():
    game = load_game("intersection")
    table = game.to_table()
    for target in game.states:
        chance = {state: float(state == target) for state in game.states}
        for _ in range(game.horizon - 1):
            onward = table.probability * [chance[state] for state in table.next_state]
            by_row = onward.groupby([table.state, table.action_north, table.action_east], observed=True).sum()
            chance |= by_row.groupby(level=0, observed=True).max().to_dict() | {target: 1.0}
        assert chance["far/far"] > 0.08


def test_grid_rules():
    game = load_game("grid")
    slips = {"a2/c2": 0.64, "a2/c1": 0.16, "a1/c2": 0.16, "a1/c1": 0.04}
    assert moves(game, "a1/c1", "up", "up") == (pytest.approx(slips), [-0.05, -0.05])
    assert moves(game, "a1/c1", "right", "left") == ({"a1/c1": 1}, [-0.55, -0.55])
    assert moves(game, "c3/a3", "wait", "wait") == (pytest.approx({"home/home": 1}), [1, 1])
    assert [state for state in game.states if len(set(state.split("/"))) == 1] == ["home/home"]


def test_fishery_rules():
    wanted = {"collapsed": 0.45, "stock 1": 0.2, "stock 2": 0.35}
    assert moves(load_game("fishery"), "stock 1", "light", "heavy") == (pytest.approx(wanted), [0.15, 0.25])


@pytest.mark.parametrize(("states", "successors"), [(10, 3), (10, 9), (10, 10), (100, 70)])
def test_random_rows_have_distinct_successors_spread_evenly(states, successors):
    game = load_game("random", states=states, successors=successors, actions=(10, 10))
    assert (np.diff(game.outcome_start) == successors).all()
    assert game.probability.min() >= 0.3 / successors
    assert np.bincount(game.next_state) == pytest.approx(100 * successors, rel=0.2)
    assert np.ptp(game.reward.reshape(-1, successors, 2), axis=1).max() == 0


def test_random_parameters():
    game = load_game(
        "random:states=4, actions=(2,3,2), terminal=true,changing=1,seed=3", horizon=2, initial="1", discount=0.5
    )
    assert [len(own) for own in game.actions] == [2, 3, 2]
    assert (game.terminal, game.layout.layers, game.discount, game.initial.argmax()) == ((3,), 2, 0.5, 1)
    first, same, other = (load_game("random", seed=seed).reward for seed in (1, 1, 2))
    assert np.array_equal(first, same)
    assert not np.array_equal(first, other)
    assert parse_game("Random:actions=2x3") == ("random", {"actions": (2, 3)})


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("intersecton", "the games are intersection"),
        ("intersection:cars=4", "at most 3"),
        ("intersection:trucks=1", "no parameter 'trucks'; it takes cars"),
        ("intersection:cars", "cannot read 'cars'"),
        ("grid:slip=2", "between 0 and 1"),
        ("grid:horizon=0", "at least 1"),
        ("fishery:discount=2", "discount"),
        ("random:states=1e8", "too large"),
        ("random:agents=30", "too large"),
        ("random:agents=3,actions=2x2", "3 agents"),
        ("random:terminal=maybe", "true or false"),
        ("random:seed=-1", "seed"),
        ("random:states=" + "9" * 400, "states"),
        ("random:initial=99", "no state 99"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_names_and_parameters(name, message):
    with pytest.raises(DrmgError, match=message):
        load_game(name)
