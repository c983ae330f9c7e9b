"""Two labels are the same if Python finds them equal, or if one is the other written to a table and read back."""

import datetime
import enum
from collections import namedtuple
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from cases import one_agent_table

import drmg
from drmg import DrmgError, MarkovGame, Policy
from drmg.io.tables import write_table
from drmg.model.labels import LabelIndex


class Light(enum.Enum):
    RED = 1
    GREEN = 2


Cell = namedtuple("Cell", "x y")
PAIRS = [
    (3, -4),
    (0.1, 2.0),
    (1e-7, 1e22),
    (True, False),
    ("007", "7"),
    ("1.10", "1.1"),
    ("NA", "null"),
    (None, "some"),
    ((0, 1), (1, 0)),
    (("a, b", 0.5), ("a", ("b", True))),
    (1, "one"),
    (1, 2.5),
    (True, 2),
    (2**70, 2**70 + 1),
    (float("inf"), 0.0),
    ("1.0", "1"),
    ("1e+03", "1000"),
    ("true", "True"),
    ("nan", "inf"),
    ("=1", "-a"),
    ("", "a"),
    ("(1,2)", "(1, 2)"),
    ((1,), ()),
    (b"a", b"b"),
    (Cell(0, 1), Cell(1, 0)),
    (pd.Timestamp("2020-01-02"), pd.Timestamp("2020-01-03 04:05")),
    ("up", "Up"),
    ("up", "up "),
    ("caf\u00e9", "cafe\u0301"),
    (np.float32(0.1), np.float32(0.7)),
    (Light.RED, Light.GREEN),
    (datetime.date(2020, 1, 2), datetime.date(2020, 1, 3)),
    (Fraction(1, 3), Fraction(2, 3)),
    (frozenset([1]), frozenset()),
]


def matching(labels):
    """States and actions have the same two labels. Naming the state pays 1 in the first and 2 in the second."""
    rewards = [np.diag([1.0, 2.0])]
    return MarkovGame.from_arrays(np.full((2, 2, 2), 0.5), rewards, horizon=2, states=labels, actions=[labels])


@pytest.mark.parametrize("labels", PAIRS, ids=repr)
def test_labels_come_back_as_given(labels):
    policy = drmg.solve(matching(labels), drmg.TV(0)).policy
    for label in labels:
        (action,) = policy.act(0, label)
        assert action == label
        assert type(action) is type(label)


@pytest.mark.parametrize("form", ["frame", "csv", "parquet", "drmg"])
@pytest.mark.parametrize("labels", PAIRS, ids=repr)
def test_a_policy_fits_its_game_after_either_was_stored(labels, form, tmp_path):
    if form == "parquet":
        pytest.importorskip("pyarrow")
    game = matching(labels)
    policy = drmg.solve(game, drmg.TV(0)).policy
    paths = tmp_path / f"game.{form}", tmp_path / f"policy.{form}"
    if form == "frame":
        stored_game = MarkovGame.from_table(game.to_table(), horizon=2)
        stored_policy = Policy.from_table(policy.to_table())
    elif form == "drmg":
        drmg.save(game, paths[0])
        drmg.save(policy, paths[1])
        stored_game, stored_policy = map(drmg.load, paths)
    else:
        write_table(game.to_table(), paths[0])
        write_table(policy.to_table(), paths[1])
        stored_game = drmg.load_game(paths[0], horizon=2)
        stored_policy = drmg.load_policy(paths[1])
    for pair in ((stored_game, policy), (game, stored_policy), (stored_game, stored_policy)):
        assert drmg.evaluate(*pair, drmg.TV(0)).values[0] == pytest.approx(2.5)


@pytest.mark.parametrize("labels", PAIRS, ids=repr)
def test_a_games_own_log_certifies_its_policy(labels, tmp_path):
    game = matching(labels)
    policy = drmg.solve(game, drmg.TV(0)).policy
    log = drmg.play(game, episodes=2000, seed=0)
    write_table(log, tmp_path / "log.csv")
    for source in (log, tmp_path / "log.csv"):
        bound = drmg.certify(source, policy, drmg.TV(0), horizon=2, reward_range=(0, 2))
        assert 1.5 < bound.values[0] <= 2.5


@pytest.mark.parametrize(
    ("asked", "number"),
    [
        (np.int8(5), 0),
        (5.0, 0),
        ("5", 0),
        ("5.0", 0),
        ("5.000000000000000000e+00", 0),
        ("05", -1),
        ("0.25", 1),
        (np.float32(0.25), 1),
        ("(1,2)", 2),
        ("(np.int64(1), np.int64(2))", 2),
        ((1.0, np.int64(2)), 2),
        (9, 3),
        ("Low", -1),
        ([1, 2], -1),
    ],
)
def test_what_an_index_finds(asked, number):
    assert LabelIndex([5, 0.25, (1, 2), "9", "low"]).find(asked) == number


def test_an_equal_label_wins_over_one_that_reads_the_same():
    assert LabelIndex(["1", 1]).find_all([1, "1"]).tolist() == [1, 0]
    assert LabelIndex([1]).find_all(["1", 1]).tolist() == [-1, 0]


@pytest.mark.parametrize("column", ["state", "action"])
@pytest.mark.parametrize(("first", "second"), [("dry", "DRY"), ("dry", "dry "), ("caf\u00e9", "cafe\u0301")])
def test_look_alike_spellings_are_refused_with_both_rows(first, second, column):
    frame = one_agent_table(("a", "x", "end", 1, 0), ("b", "y", "end", 1, 0), ("c", "z", "end", 1, 0))
    frame.loc[[0, 2], column] = first, second
    with pytest.raises(DrmgError, match="differ only by") as caught:
        MarkovGame.from_table(frame, horizon=1)
    assert f"{first!r} (row 0)" in str(caught.value)
    assert f"{second!r} (row 2)" in str(caught.value)
    game = MarkovGame.from_table(frame.assign(exact_labels=True), horizon=1)
    assert {first, second} <= set(game.states if column == "state" else game.actions[0])


def test_a_file_names_the_lines_of_look_alikes(tmp_path):
    path = tmp_path / "game.csv"
    path.write_text("state,action,next_state,probability,reward\nwet,go,dry,1,0\n\nDry,go,wet,1,0\n")
    with pytest.raises(DrmgError, match="differ only by") as caught:
        drmg.load_game(path, horizon=2)
    assert "'dry' (line 2)" in str(caught.value)
    assert "'Dry' (line 4)" in str(caught.value)


def test_look_alikes_are_different_if_the_game_lists_both():
    frame = pd.DataFrame({"state": ["b", "B"], "action": ["b", "B"]})
    game = matching(["b", "B"])
    assert drmg.evaluate(game, Policy.from_table(frame, game), drmg.TV(0)).values[0] == pytest.approx(2.5)
    with pytest.raises(DrmgError, match="differ only by"):
        Policy.from_table(frame, matching(["b", "c"]))


def test_look_alikes_are_different_if_both_are_listed_as_terminal():
    frame = one_agent_table(("in", 0, "Out", 0.5, 1), ("in", 0, "out", 0.5, 1))
    assert MarkovGame.from_table(frame, horizon=1, terminal=["out", "Out"]).terminal == ("Out", "out")
