import numpy as np
import pandas as pd
import pytest

import drmg
from drmg import DrmgError, MarkovGame, Policy
from drmg.io.tables import write_table
from drmg.model.errors import UnknownStateError


def labelled(states, actions=(("l", "r"), ("u", "d"))):
    moves = np.full((2, 2, 2, 2), 0.5)
    rewards = np.zeros((2, 2, 2, 2))
    return MarkovGame.from_arrays(moves, rewards, horizon=2, states=states, actions=actions, agents=["A", "b c"])


GAME = labelled(["x", "y"])
RULE = pd.DataFrame({"state": ["x", "y"], "action_A": ["l", "r"], "action_b c": ["d", "d"]})


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    "game",
    [
        GAME,
        labelled([(1, 0), (0, "a")], [[(0,), (1,)], [True, False]]),
        labelled(["3", "10"], [[1, "b"], [0.5, 2.0]]),
        labelled(["=A1", ".o\n.x\n"], [[2.0, 1.0], ["007", "NA"]]),
    ],
)
def test_a_policy_survives_a_file(tmp_path, game, suffix):
    joint = np.random.default_rng(0).dirichlet(np.ones(4), (2, 2)).reshape(2, 2, 2, 2)
    policy = Policy.from_joint(game.layout, joint)
    path = tmp_path / f"policy.{suffix}"
    write_table(policy.to_table(), path)
    assert np.array_equal(drmg.load_policy(path, game).joint, joint)
    alone = drmg.load_policy(path)
    assert alone.agents == game.agents
    assert np.array_equal(alone.on(game.layout).joint, joint)
    assert sorted(alone.distribution(1, game.states[0]).values()) == sorted(joint[1, 0].ravel())


def test_no_step_means_every_step_and_no_probability_means_certain():
    for policy in (Policy.from_table(RULE, GAME), Policy.from_table(RULE, horizon=2)):
        assert [policy.distribution(step, "y") for step in (0, 1)] == [{("r", "d"): 1.0}] * 2
    with pytest.raises(DrmgError, match="needs a horizon"):
        Policy.from_table(RULE)


def test_agents_are_matched_by_name_in_any_order_and_case():
    frame = RULE[["state", "action_b c", "action_A"]].rename(columns=str.upper)
    assert Policy.from_table(frame, GAME).act(0, "x") == ("l", "d")


def test_rounded_probabilities_are_rescaled():
    frame = pd.DataFrame({"step": 0, "state": 0, "action": [0, 1, 2], "probability": 0.33})
    assert Policy.from_table(frame).joint.ravel() == pytest.approx([1 / 3] * 3)


def test_a_partial_policy_stays_partial(tmp_path):
    seen = Policy.from_table(RULE.iloc[:1].assign(step=0, partial="yes"), horizon=2)
    write_table(seen.to_table(), tmp_path / "policy.csv")
    alone = drmg.load_policy(tmp_path / "policy.csv")
    assert (alone.partial, alone.horizon) == (True, 2)
    with pytest.raises(UnknownStateError, match="'y'"):
        alone.act(0, "y")
    assert alone.on(GAME.layout).joint.reshape(4, 4).tolist() == [[0, 1, 0, 0]] + [[0.25] * 4] * 3


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (RULE.iloc[:1], "what to do in state 'y'"),
        (RULE.assign(state="x"), "row 1: state 'x' has several joint actions"),
        (RULE.assign(action_A="fly"), "not legal in state 'x'"),
        (RULE.assign(probability=0.5), "state 'x' sum to 0.5"),
        (RULE.assign(state=["p", "q"]), "share no state"),
        (RULE.assign(step=0), "horizon 1, but the game has"),
        (RULE.drop(columns="action_A"), "1 agents"),
        (GAME.to_table(), "a game or a log"),
    ],
)
def test_bad_policy_tables(frame, message):
    with pytest.raises(DrmgError, match=message):
        Policy.from_table(frame, GAME)
