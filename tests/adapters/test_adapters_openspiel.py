import itertools

import numpy as np
import pytest

import drmg
from drmg.adapters import from_openspiel
from drmg.adapters.sources import open_source
from drmg.model.errors import ContradictionError, TooLargeError

pyspiel = pytest.importorskip("pyspiel")

SMALL_PITCH = "AO.\n..B"


def pathfinding(**more):
    return pyspiel.load_game("pathfinding", {"grid": "A.B\n...\nb.a", "players": 2, **more})


def with_arrivals(state):
    return str(state), tuple(total > 50 for total in state.returns())


def played_out(state, policy, key, step, horizon):
    """The expected returns of a policy, by recursion over OpenSpiel's own tree."""
    if state.is_chance_node():
        return sum(p * played_out(state.child(a), policy, key, step, horizon) for a, p in state.chance_outcomes())
    if state.is_terminal() or step == horizon:
        return np.array(state.returns())
    total = 0
    for joint, chance in policy.distribution(step, key(state)).items():
        following = state.clone()
        if state.is_simultaneous_node():
            following.apply_actions(list(joint))
        else:
            following.apply_action(joint[state.current_player()])
        total = total + chance * played_out(following, policy, key, step + 1, horizon)
    return total


def same_rows(first, second):
    return first.to_table().equals(second.to_table())


def test_soccer_has_the_known_values_at_its_two_starts():
    game = from_openspiel(pyspiel.load_game("markov_soccer"), horizon=10)
    plan = drmg.solve(game, drmg.TV(0))
    assert len(game.states) - len(game.terminal) == 1444
    values = [plan.values_at(0, game.states[start]) for start in np.flatnonzero(game.initial)]
    np.testing.assert_allclose(values, [[-0.43638483, 0.43638483], [0.43638483, -0.43638483]], atol=1e-8)


@pytest.mark.parametrize(
    ("source", "key", "horizon"),
    [
        (pyspiel.load_game("markov_soccer", {"grid": SMALL_PITCH}), None, 3),
        (pathfinding(), with_arrivals, 2),
        (pyspiel.load_game("goofspiel(num_cards=4,points_order=descending)"), None, 4),
        (pyspiel.load_game("goofspiel(num_cards=3,players=3)"), None, 3),
        (pyspiel.load_game("matrix_pd"), None, 1),
        (pyspiel.load_game("pig(winscore=4,diceoutcomes=3)"), None, 5),
    ],
)
@pytest.mark.parametrize("solved", [False, True])
def test_the_table_pays_what_openspiel_pays(source, key, horizon, solved):
    game = from_openspiel(source, horizon=horizon, state=key)
    policy = drmg.solve(game, drmg.TV(0.1)).policy if solved else drmg.Policy.uniform(game.layout)
    expected = played_out(source.new_initial_state(), policy, key or str, 0, horizon)
    np.testing.assert_allclose(drmg.evaluate(game, policy, drmg.TV(0)).values, expected, atol=1e-9)


def test_legal_actions_follow_the_cards_in_hand():
    game = from_openspiel(pyspiel.load_game("goofspiel(num_cards=4,points_order=descending)"), horizon=4)
    assert len(game.states) - len(game.terminal) == 135
    assert set(game.layout.options[:, 0].tolist()) == {0, 2, 3, 4}


@pytest.mark.parametrize("horizon", [6, 10, 50])
def test_a_key_that_omits_who_has_arrived_is_refused(horizon):
    with pytest.raises(ContradictionError, match=r"(?s)not Markov.*100\.0.*state="):
        from_openspiel(pathfinding(), horizon=horizon)


def test_the_repaired_key_passes_and_rewards_carry_no_rounding_noise():
    game = from_openspiel(pathfinding(), horizon=30, state=with_arrivals)
    assert set(game.reward.ravel().tolist()) == {-0.01, 0, 100, 200}


def test_a_key_that_hides_the_legal_actions_is_refused():
    source = pyspiel.load_game("goofspiel(num_cards=4,points_order=descending)")
    with pytest.raises(ContradictionError, match="legal actions"):
        from_openspiel(source, horizon=4, state=lambda state: state.move_number())


def test_merging_any_two_different_states_of_a_small_game_is_caught():
    source = pyspiel.load_game("goofspiel(num_cards=3,points_order=descending)")
    table = from_openspiel(source, horizon=3).to_table()
    rows = {state: own.iloc[:, 1:].to_numpy().tolist() for state, own in table.groupby("state", observed=True)}
    pairs = [(a, b) for a, b in itertools.combinations(rows, 2) if rows[a] != rows[b]]
    assert len(pairs) > 30
    for first, second in pairs:
        with pytest.raises(ContradictionError):
            from_openspiel(source, horizon=3, state=lambda s, a=first, b=second: a if str(s) == b else str(s))


@pytest.mark.parametrize("limit", [2, 5, 6, 7, 9])
def test_a_games_own_time_limit_is_neither_a_terminal_state_nor_a_bad_key(limit):
    def soccer(**more):
        return from_openspiel(pyspiel.load_game("markov_soccer", {"grid": SMALL_PITCH, **more}), horizon=6, checks=500)

    assert same_rows(soccer(horizon=limit), soccer())
    timed, untimed = (
        from_openspiel(source, horizon=6, state=with_arrivals, checks=500)
        for source in (pathfinding(horizon=limit), pathfinding())
    )
    assert same_rows(timed, untimed)


def test_a_time_limit_that_picks_the_winner_is_kept():
    source = pyspiel.load_game("oshi_zumo(coins=4,size=2,horizon=2)")
    with pytest.raises(ContradictionError, match="not Markov"):
        from_openspiel(source, horizon=2)

    def key(state):
        return state.move_number(), str(state)

    game = from_openspiel(source, horizon=2, state=key)
    policy = drmg.Policy.from_table(
        game.to_table().query("action_player_1 == 0").iloc[:, :3].groupby("state").tail(1), horizon=2
    )
    start = source.new_initial_state()
    expected = played_out(start, policy, lambda state: str(key(state)), 0, 2)
    assert expected[0] != 0
    np.testing.assert_allclose(drmg.evaluate(game, policy, drmg.TV(0)).values, expected)


def test_a_large_game_is_refused_after_few_moves():
    seen = []
    with pytest.raises(TooLargeError, match="max_rows is 20,000"):
        from_openspiel(
            pyspiel.load_game("goofspiel"), horizon=13, max_rows=20_000, state=lambda s: seen.append(1) or str(s)
        )
    assert len(seen) < 200


def dilemma(rounds):
    return pyspiel.load_game(f"repeated_game(stage_game=matrix_pd(),num_repetitions={rounds})")


@pytest.mark.parametrize("horizon", [1, 2, 3])
@pytest.mark.parametrize("ball", [drmg.TV(0), drmg.TV(0.2), drmg.KL(0.2)])
def test_a_cut_game_differs_from_the_whole_only_in_where_mass_can_land(horizon, ball):
    whole, cut = (from_openspiel(dilemma(5), horizon=horizon, max_rows=rows, checks=200) for rows in (2000, 100))
    assert (len(whole.states), len(cut.states)) == (342, (4 ** (horizon + 1) - 1) // 3 + 1)
    assert cut.terminal == ("end",)
    # Both defect, for 1 a round. Being betrayed pays 0, but only in the whole game can that also be the end.
    radius = ball.radius * ball.moves_mass_freely
    in_whole = in_cut = 0
    for _ in range(horizon):
        in_whole = (1 - radius) * (1 + in_whole)
        in_cut = (1 - radius) * (1 + in_cut) + radius * min(1, in_cut)
    np.testing.assert_allclose(drmg.solve(whole, ball).values, in_whole)
    np.testing.assert_allclose(drmg.solve(cut, ball).values, in_cut)
    run = drmg.learn(cut, ball, episodes=200)
    assert (run.certificate.values <= drmg.evaluate(cut, run.policy, ball).values + 1e-9).all()


@pytest.mark.parametrize(
    ("source", "horizon", "rows"),
    [(pyspiel.load_game("markov_soccer"), 3, 10_000), (pyspiel.load_game("pig"), 5, 1000)],
)
def test_a_cut_game_whose_states_recur_pays_what_openspiel_pays(source, horizon, rows):
    game = from_openspiel(source, horizon=horizon, max_rows=rows)
    assert game.layout.layers == horizon
    policy = drmg.solve(game, drmg.TV(0.1)).policy
    expected = played_out(source.new_initial_state(), policy, str, 0, horizon)
    np.testing.assert_allclose(drmg.evaluate(game, policy, drmg.TV(0)).values, expected, atol=1e-9)


@pytest.mark.parametrize("horizon", [1, 2])
def test_a_cut_game_is_not_stretched_past_its_rows(horizon, tmp_path):
    game = from_openspiel(dilemma(9), horizon=horizon, max_rows=100)
    drmg.save(game, tmp_path / "cut.drmg")
    assert open_source(str(tmp_path / "cut.drmg")).horizon == horizon
    with pytest.raises(drmg.DrmgError, match="horizon must stay"):
        open_source(str(tmp_path / "cut.drmg"), horizon=horizon + 1)
    with pytest.raises(drmg.DrmgError, match="has no rows"):
        game.starting_from(game.states[1])


def test_a_game_is_cut_around_the_start_that_is_given():
    position = dilemma(9).new_initial_state()
    for joint in ([0, 1], [0, 0]):
        position.apply_actions(joint)
    for initial in (str(position), {str(position): 0.5, str(dilemma(9).new_initial_state()): 0.5}):
        game = from_openspiel(dilemma(9), horizon=3, max_rows=400, initial=initial)
        assert drmg.solve(game, drmg.TV(0)).values == pytest.approx([3, 3])
    for initial in ("nowhere", [1.0, 0.0]):
        with pytest.raises(TooLargeError, match="initial="):
            from_openspiel(dilemma(9), horizon=3, max_rows=400, initial=initial)


def test_the_key_is_checked_from_the_start_that_is_given():
    game = from_openspiel(pathfinding(), horizon=2)
    refused = 0
    for state in game.states[:-1:6]:
        try:
            from_openspiel(pathfinding(), horizon=2, initial=state, checks=1000)
        except ContradictionError:
            refused += 1
    assert refused > 0


def test_a_time_limit_that_pays_is_kept_for_a_start_close_to_it():
    source = pyspiel.load_game("oshi_zumo(coins=6,size=3,horizon=4,min_bid=1)")
    position = source.new_initial_state()
    for joint in ([2, 1], [1, 1], [1, 1]):
        position.apply_actions(joint)

    def key(state):
        return state.move_number(), str(state)

    game = from_openspiel(source, horizon=1, state=key, initial=key(position))
    policy = drmg.Policy.uniform(game.layout)
    expected = played_out(position, policy, key, 0, 1)
    np.testing.assert_allclose(drmg.evaluate(game, policy, drmg.TV(0)).values, expected)


def test_a_policy_keyed_by_boards_survives_a_csv_file(tmp_path):
    game = from_openspiel(pyspiel.load_game("markov_soccer", {"grid": SMALL_PITCH}), horizon=4, checks=0)
    policy = drmg.solve(game, drmg.TV(0.1)).policy
    policy.to_table().to_csv(tmp_path / "policy.csv", index=False)
    loaded = drmg.load_policy(tmp_path / "policy.csv")
    for board in game.states[:-1]:
        assert loaded.distribution(0, board) == pytest.approx(policy.distribution(0, board))
    np.testing.assert_allclose(loaded.on(game.layout).joint, policy.joint)


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ("markov_soccer", {}, "load_game"),
        (pyspiel.load_game("kuhn_poker"), {}, "hides information"),
        (pyspiel.load_game("mfg_crowd_modelling"), {}, "cannot be tabulated"),
        (pyspiel.load_game("matrix_pd"), {"state": "board"}, "function"),
        (pyspiel.load_game("matrix_pd"), {"state": lambda state: None}, "returned None"),
        (pyspiel.load_game("matrix_pd"), {"state": lambda state: "end"}, "kept for the terminal"),
        (pyspiel.load_game("matrix_pd"), {"horizon": 0}, "horizon"),
    ],
)
def test_bad_input_is_named(source, settings, message):
    with pytest.raises(drmg.DrmgError, match=message):
        from_openspiel(source, **{"horizon": 2} | settings)


def test_a_large_game_of_chance_is_refused_with_few_states_met_twice():
    seen = []
    with pytest.raises(TooLargeError):
        from_openspiel(pyspiel.load_game("2048"), horizon=5, max_rows=20_000, state=lambda s: seen.append(1) or str(s))
    assert len(seen) < 20_000


def test_a_python_game_may_share_its_chance_outcomes(monkeypatch):
    module = pytest.importorskip("open_spiel.python.games.iterated_prisoners_dilemma")
    source = pyspiel.load_game("python_iterated_prisoners_dilemma(max_game_length=2)")
    expected = from_openspiel(source, horizon=2)
    shared = [(0, 0.875), (1, 0.125)]
    monkeypatch.setattr(module.IteratedPrisonersDilemmaState, "chance_outcomes", lambda state: shared)
    assert same_rows(from_openspiel(source, horizon=2), expected)


def test_a_reward_before_the_first_move_is_not_dropped(monkeypatch):
    kind = pytest.importorskip("open_spiel.python.games.iterated_prisoners_dilemma").IteratedPrisonersDilemmaState
    source = pyspiel.load_game("python_iterated_prisoners_dilemma(max_game_length=2)")
    returns = kind.returns
    monkeypatch.setattr(kind, "returns", lambda state: returns(state) + 1)
    with pytest.raises(drmg.DrmgError, match="before anyone moves"):
        from_openspiel(source, horizon=2)
    assert from_openspiel(source, horizon=2, initial=str(source.new_initial_state())).initial[0] == 1
