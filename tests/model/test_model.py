from itertools import product

import numpy as np
import pytest

from drmg import DrmgError, MarkovGame, Policy
from drmg.model.errors import UnknownStateError

RNG = np.random.default_rng(0)
MOVES = RNG.dirichlet(np.ones(3), (3, 2, 3))
REWARDS = RNG.normal(size=(2, 3, 2, 3))
LEGAL = [[[1, 1], [0, 1], [1, 1]], [[1, 0, 1], [1, 1, 1], [1, 1, 1]]]


def build(transitions=MOVES, rewards=REWARDS, **settings):
    return MarkovGame.from_arrays(transitions, rewards, **{"horizon": 2} | settings)


def changed(array, place, value):
    array = array.copy()
    array[place] = value
    return array


@pytest.mark.parametrize("moves_change", [False, True])
@pytest.mark.parametrize("reward_shape", [(2, 3, 2, 3), (2, 2, 3, 2, 3), (2, 2, 3, 2, 3, 3)])
def test_arrays_of_every_shape_land_in_the_right_rows(moves_change, reward_shape):
    rng = np.random.default_rng(1)
    moves = rng.dirichlet(np.ones(3), (2, 3, 2, 3))
    rewards = rng.normal(size=reward_shape)
    np.moveaxis(rewards, 1 if rewards.ndim == 4 else 2, 0)[2] = 0
    game = build(moves if moves_change else moves[0], rewards, legal=LEGAL, terminal=[2])
    layout = game.layout
    for step, state in product(range(2), range(2)):
        joints = list(product(*(np.flatnonzero(mask[state]) for mask in LEGAL)))
        for row, joint in zip(layout.rows_at(step, np.array([state])), joints, strict=True):
            span = slice(game.outcome_start[row], game.outcome_start[row + 1])
            paid = (rewards if rewards.ndim == 4 else rewards[:, step])[:, state, *joint]
            assert game.probability[span] == pytest.approx(moves[step * moves_change, state, *joint])
            assert (game.reward[span] == paid.T).all()
    assert game.terminal == (2,)


def test_the_callers_arrays_are_left_alone():
    moves = MOVES * (1 + 1e-7)
    start = np.array([0.5, 0.5 + 1e-7, 0])
    before = moves.copy(), start.copy()
    build(moves, initial=start)
    assert np.array_equal(moves, before[0])
    assert np.array_equal(start, before[1])


@pytest.mark.parametrize(
    ("initial", "start"),
    [(None, [1, 0, 0]), ("c", [0, 0, 1]), ({"b": 0.25, "c": 0.75}, [0, 0.25, 0.75]), ((0.5, 0.5, 0), [0.5, 0.5, 0])],
)
def test_ways_to_give_the_start(initial, start):
    assert build(states="abc", initial=initial).initial.tolist() == start


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"transitions": changed(MOVES, (1, 0, 2), 0.6)}, r"state 1, joint action \(0, 2\) sum to 1.8"),
        ({"transitions": changed(MOVES, (1, 0, 2), 0)}, "has no transitions"),
        ({"transitions": changed(MOVES, (1, 0, 2), [1.5, -0.5, 0])}, "-0.5"),
        ({"transitions": changed(MOVES, (1, 0, 2, 0), np.nan)}, "nan"),
        ({"rewards": changed(REWARDS, (0, 2, 1, 1), np.inf)}, "state 2.*inf"),
        ({"transitions": MOVES[..., :2]}, "2 next states"),
        ({"transitions": [[1], [1, 2]]}, "rectangular"),
        ({"rewards": REWARDS[0]}, "shape"),
        ({"rewards": "high"}, "real numbers"),
        ({"horizon": None}, "needs a horizon"),
        ({"horizon": 2.5}, "whole number"),
        ({"horizon": 10**9}, "at most"),
        ({"horizon": 10**400}, "at most"),
        ({"discount": 1.1}, "discount"),
        ({"initial": 3}, "no state 3"),
        ({"initial": [0.5, 0.2, 0]}, "sum to 1"),
        ({"initial": [[1], [0, 0]]}, "initial"),
        ({"terminal": [7]}, "not a state"),
        ({"terminal": np.int64(2)}, "list of states"),
        ({"terminal": None}, "list of states"),
        ({"terminal": [True, False, False]}, "mask"),
        ({"terminal": [0, 1, 2]}, "every state is terminal"),
        ({"states": "aab"}, "different labels"),
        ({"states": [[0], [1], [2]]}, "states"),
        ({"states": 3}, "states"),
        ({"agents": [1, "1"]}, "same name"),
        ({"legal": LEGAL[:1]}, "each of the 2 agents"),
        ({"legal": [np.zeros((3, 2)), LEGAL[1]]}, "no legal action"),
    ],
)
def test_bad_arrays_are_refused(settings, message):
    with pytest.raises(DrmgError, match=message):
        build(**settings)


def test_labels_may_come_as_arrays():
    game = build(MOVES[:, :, :2], REWARDS[..., :2], actions=np.array([["l", "r"], ["u", "d"]]))
    assert game.actions == (("l", "r"), ("u", "d"))


def test_rows_and_actions_map_both_ways():
    layout = build(legal=LEGAL).layout
    nodes = layout.node_of_row(np.arange(layout.row_count))
    choices = np.arange(layout.row_count) - layout.row_start[nodes]
    wanted = [joint for state in range(3) for joint in product(*(np.flatnonzero(mask[state]) for mask in LEGAL))]
    assert np.array_equal(layout.action_positions(nodes, choices), wanted)
    assert np.array_equal(layout.choices_of(nodes, np.array(wanted)), choices)
    assert layout.choices_of(np.array([0, 1]), np.array([[0, 1], [0, 0]])).tolist() == [-1, -1]
    assert layout.matches(layout.by_step())
    assert not layout.matches(build().layout)


COORDINATED = np.tile([[0.25, 0, 0], [0, 0, 0.75]], (3, 1, 1))


def test_draws_follow_the_distribution_and_agents_stay_correlated():
    policy = Policy.from_joint(build().layout, COORDINATED)
    rng = np.random.default_rng(0)
    together = [policy.act(1, 0, rng) for _ in range(1000)]
    apart = [tuple(policy.act_as(agent, 1, 0, seed=3, episode=k) for agent in (0, "1")) for k in range(1000)]
    for draws in (together, apart):
        assert set(draws) == {(0, 0), (1, 2)}
        assert draws.count((0, 0)) == pytest.approx(250, abs=50)


@pytest.mark.parametrize(
    ("step", "state", "error", "message"),
    [
        (0, 2, UnknownStateError, "is terminal"),
        (0, "x", UnknownStateError, "no state 'x'"),
        (0, [0], UnknownStateError, "no state"),
        (2, 0, DrmgError, "steps count from 0"),
        (-1, 0, DrmgError, "at least 0"),
    ],
)
def test_a_policy_says_why_it_cannot_act(step, state, error, message):
    with pytest.raises(error, match=message):
        Policy.uniform(build(rewards=changed(REWARDS, np.s_[:, 2], 0), terminal=[2]).layout).act(step, state)


@pytest.mark.parametrize(
    ("joint", "message"),
    [
        (COORDINATED[:2], "shape"),
        (COORDINATED / 2, "sum to 0.5"),
        (changed(COORDINATED, (0, 0, 0), np.nan), "nan"),
        (changed(COORDINATED, 0, [[-1, 0, 0], [0, 0, 2]]), "-1"),
    ],
)
def test_bad_joint_arrays_are_refused(joint, message):
    with pytest.raises(DrmgError, match=message):
        Policy.from_joint(build().layout, joint)


def test_an_illegal_action_is_refused():
    with pytest.raises(DrmgError, match="not legal in state 1"):
        Policy.from_joint(build(legal=LEGAL).layout, COORDINATED)


def test_a_policy_follows_its_labels_into_another_numbering():
    joint = np.random.default_rng(2).dirichlet(np.ones(6), (2, 3)).reshape(2, 3, 2, 3)
    policy = Policy.from_joint(build(states="abc", actions=["lr", "xyz"]).layout, joint)
    other = build(states="cba", actions=["rl", "xyz"]).layout
    assert policy.on(other).joint == pytest.approx(joint[:, ::-1, ::-1])
