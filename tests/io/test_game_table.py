import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import drmg
from drmg import DrmgError, MarkovGame
from drmg.model.coded_game import game_from_codes
from drmg.model.errors import TooLargeError

ONE_AGENT = ["state", "action", "next_state", "probability", "reward"]


def table(*rows, columns=ONE_AGENT):
    return pd.DataFrame(rows, columns=columns)


def lottery(*chances):
    return table(*[(0, "go", k + 1, chance, 0) for k, chance in enumerate(chances)])


def outcomes(game):
    """Each (layer, state, joint action, next state, rewards) with its probability, read one row at a time."""
    layout = game.layout
    found = {}
    for node in range(len(layout.options)):
        state, layer = divmod(node, layout.layers)
        for choice, row in enumerate(range(layout.row_start[node], layout.row_start[node + 1])):
            for k in range(game.outcome_start[row], game.outcome_start[row + 1]):
                where = layer, game.states[state], layout.joint_action(node, choice)
                found[*where, game.states[game.next_state[k]], tuple(game.reward[k])] = game.probability[k]
    return found


@pytest.mark.parametrize("seed", range(20))
def test_shuffled_tables_with_ragged_actions_keep_every_outcome(seed):
    rng = np.random.default_rng(seed)
    steps = 1 + seed % 3
    wanted = {}
    names = [f"s{k}" for k in range(6)] if seed % 2 else [-5, 0, 3, 10**12, 7, 8]
    for step, state in np.ndindex(steps, 5):
        for a in rng.choice(["x", "y", "z"], rng.integers(1, 4), replace=False).tolist():
            for b in range(state, state + 1 + (step + state) % 2):
                for target, chance in zip(rng.choice(6, 2, replace=False), rng.dirichlet([1, 1]), strict=True):
                    wanted[step, names[state], (a, b), names[target], tuple(rng.normal(size=2))] = chance
    headers = ["step", "state", "action_a", "action_b", "next_state", "reward_a", "reward_b", "probability"]
    rows = [(t, s, *joint, n, *paid, p) for (t, s, joint, n, paid), p in wanted.items()]
    frame = table(*rows, columns=headers).sample(frac=1, random_state=seed)
    before = frame.copy()
    game = MarkovGame.from_table(frame)
    assert outcomes(game) == pytest.approx(wanted)
    assert list(game.states) == sorted(game.states)
    assert game.states[game.initial.argmax()] == frame.state.iloc[0]
    pd.testing.assert_frame_equal(frame, before)
    again = MarkovGame.from_table(game.to_table(), horizon=steps)
    assert outcomes(again) == outcomes(game)
    assert (again.initial == game.initial).all()


def test_headers_in_any_spelling():
    headers = [
        " STATE",
        "Action Left",
        "action-right",
        "NextState ",
        "Probability",
        "REWARD_RIGHT",
        "reward_left",
        "note",
    ]
    game = MarkovGame.from_table(table((0, 1, 2, 0, 1, 20, 10, "hi"), columns=headers), horizon=1)
    assert game.agents == ("left", "right")
    assert game.reward.tolist() == [[10, 20]]


@pytest.mark.parametrize(
    ("state", "following", "labels"),
    [(1, 2.0, (1, 2)), (1, "end", (1, "end")), ("007", "7", ("007", "7")), ((0, 1), "NA", ((0, 1), "NA"))],
)
def test_states_keep_their_types(state, following, labels):
    game = MarkovGame.from_table(table((state, 0, following, 1, 0)), horizon=2)
    assert game.states == labels
    assert type(game.states[0]) is type(labels[0])
    assert game.inferred_terminal == labels[1:]


def test_a_start_typed_as_text_finds_an_integer_state():
    game = MarkovGame.from_table(table((1, 0, 0, 1, 0), (0, 0, 1, 1, 0)), horizon=2, initial="0")
    assert game.initial.tolist() == [1, 0]


@pytest.mark.parametrize(
    "chances",
    [[0.33] * 3, [0.167] * 6, [0.1] * 10, [0.63, 0.38], [0.333, 0.333, 0.333, 4.5e-5], np.float32([0.33] * 3)],
)
def test_rounded_probabilities_are_rescaled(chances):
    game = MarkovGame.from_table(lottery(*chances), horizon=1)
    assert game.probability == pytest.approx(np.divide(chances, sum(chances)))


@pytest.mark.parametrize(
    "chances", [[0.5, 0.4], [0.9, 0.9], [0.5, 0.49], [0.99], [0.1] * 9, [0.333, 0.333, 0.33], [0.01] * 70, [0, 0]]
)
def test_other_sums_are_refused_by_name(chances):
    with pytest.raises(DrmgError, match="row 0: the probabilities of state 0, action 'go' sum to"):
        MarkovGame.from_table(lottery(*chances), horizon=1)


def test_repeated_transitions_add_up():
    frame = table((0, 0, 1, 0.33, 5), (0, 0, 2, 0.33, 5), (0, 0, 1, 0.33, 5))
    assert MarkovGame.from_table(frame, horizon=1).probability == pytest.approx([2 / 3, 1 / 3])


@pytest.mark.parametrize("chances", [[0.25, 0.25, 0.25, 0.25], [0.33, 0.33, 0.33, 0.01]])
def test_a_line_pasted_twice_is_named(chances):
    frame = lottery(*chances).iloc[[0, 1, 2, 3, 3]].reset_index(drop=True)
    with pytest.raises(DrmgError, match="row 4 repeats an earlier one"):
        MarkovGame.from_table(frame, horizon=1)


def test_a_state_may_be_absent_only_where_play_cannot_reach_it():
    frame = table(("a", 0, "b", 1, 1), ("b", 0, "a", 1, 2)).assign(step=[0, 1])
    assert MarkovGame.from_table(frame).layout.choices.tolist() == [[1, 0], [0, 1]]
    with pytest.raises(DrmgError, match="state 'a' at step 2"):
        MarkovGame.from_table(frame, horizon=3)


GOOD = table((0, "go", 1, 0.5, 1.0), (0, "go", 0, 0.5, 2.0))
PAIR = GOOD.rename(columns={"action": "action_a", "reward": "reward_a"}).assign(action_b="x", reward_b=0)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (GOOD.drop(columns="probability"), "no column probability"),
        (GOOD.drop(columns="action"), "no column action"),
        (GOOD.iloc[:0], "no rows"),
        (GOOD.to_numpy(), "must be a pandas DataFrame"),
        (GOOD.assign(State=1), "both mean state"),
        (GOOD.assign(reward=[1, np.nan]), "row 1: reward is empty or NaN"),
        (GOOD.assign(reward=[np.inf, 1]), "row 0: reward is inf"),
        (GOOD.assign(reward=["1", "lots"]), "row 1: reward is 'lots'"),
        (GOOD.assign(probability=[1.5, -0.5]), "row 0: probability is 1.5"),
        (GOOD.assign(next_state=[1, None]), "row 1: next_state is empty"),
        (GOOD.assign(state=[[0], [0]]), "must hold labels"),
        (GOOD.assign(idoutcome=[0, 1]), "several models"),
        (GOOD.assign(step=1), "steps count from 0"),
        (GOOD.assign(step=[0, 0.5]), "row 1: step is 0.5"),
        (GOOD.assign(step=[0, 7]), "row 1: step is 7, but must be below the horizon"),
        (GOOD.assign(terminated=["no", "maybe"]), "row 1: terminated is 'maybe'"),
        (PAIR.drop(columns="reward_b"), "no column reward_b"),
        (PAIR.drop(columns="action_b"), "'reward_b', but no action column"),
        (PAIR.assign(action_a=["go", "stop"], action_b=["x", "y"], probability=1), r"\('go', 'y'\) has no transitions"),
    ],
)
def test_bad_tables_are_refused_with_cause_and_place(frame, message):
    with pytest.raises(DrmgError, match=message):
        MarkovGame.from_table(frame, horizon=2)


def test_a_table_without_steps_needs_a_horizon():
    with pytest.raises(DrmgError, match="needs a horizon"):
        MarkovGame.from_table(GOOD)


def test_a_vast_joint_action_space_is_refused():
    columns = {f"{kind}_{agent}": range(100) for kind in ("action", "reward") for agent in range(12)}
    with pytest.raises(TooLargeError, match="joint actions"):
        MarkovGame.from_table(pd.DataFrame({**columns, "state": 0, "next_state": 0, "probability": 1}), horizon=1)


def test_a_terminal_state_that_nothing_leads_to_survives_a_table():
    game = MarkovGame.from_arrays([[[1, 0]], [[0, 1]]], [[[1], [0]]], horizon=3, terminal=[1])
    assert MarkovGame.from_table(game.to_table(), horizon=3).terminal == (1,)


@pytest.mark.parametrize(
    "wrong", [{"state": [2]}, {"action": [[-1]]}, {"next_state": [5]}, {"step": [3]}, {"reward": [[]]}]
)
def test_codes_out_of_range_are_refused(wrong):
    labels = {"states": "ab", "agents": ["x"], "actions": [["go"]], "horizon": 1}
    codes = {"state": [0], "action": [[0]], "next_state": [1], "probability": [1], "reward": [[0]]}
    assert game_from_codes(**labels, **codes).terminal == ("b",)
    with pytest.raises(DrmgError):
        game_from_codes(**labels, **codes | wrong)


@pytest.mark.skipif("DRMG_REFERENCE_DATA" not in os.environ, reason="needs the reference data")
def test_reference_tables_give_their_known_values():
    folder = Path(os.environ["DRMG_REFERENCE_DATA"])
    known = {name: case for name, case in json.loads((folder / "expected.json").read_text()).items() if ".csv" in name}
    assert known
    for name, case in known.items():
        game = drmg.load_game(folder / name, horizon=case["horizon"], initial=case["initial"])
        assert drmg.solve(game, drmg.TV(0)).values == pytest.approx(case["nominal"], rel=1e-6)
