"""A game from transitions whose states and actions are given as positions in lists of labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drmg.kernels.arrays import Ints, starts_of
from drmg.model import limits
from drmg.model.coded import Coded, layout_from_codes, refuse_missing_rows
from drmg.model.errors import DrmgError
from drmg.model.game import MarkovGame
from drmg.model.labels import Label
from drmg.model.layout import Layout


def game_from_codes(
    *,
    states: Sequence[Label],
    agents: Sequence[str],
    actions: Sequence[Sequence[Label]],
    state: ArrayLike,
    action: Sequence[ArrayLike] | NDArray[Any],
    next_state: ArrayLike,
    probability: ArrayLike | None,
    reward: Sequence[ArrayLike] | NDArray[Any],
    horizon: int,
    step: ArrayLike | None = None,
    **settings: Any,
) -> MarkovGame:
    """A game from n transitions in any order. A state with none is terminal.

    states, agents, actions: labels, with one list of actions an agent.
    state, next_state, step: (n,) positions. action: (agents, n) positions in `actions`.
    probability: (n,). reward: (agents, n).
    settings: `initial`, `discount`, `name`, `inferred_terminal`, `fixed_rewards` and `bounds`, as in
        `MarkovGame.from_rows`.
    """
    chosen = [Coded(own, np.asarray(codes)) for own, codes in zip(actions, action, strict=True)]
    steps = None if step is None else np.asarray(step)
    layout, row = layout_from_codes(Coded(states, np.asarray(state)), agents, chosen, horizon, steps)
    refuse_missing_rows(layout, row)
    return game_from_row_numbers(layout, row, next_state, probability, reward, **settings)


def game_from_row_numbers(
    layout: Layout,
    row: Ints,
    next_state: ArrayLike,
    probability: ArrayLike | None,
    reward: Sequence[ArrayLike] | NDArray[Any],
    bounds: Sequence[ArrayLike] = (),
    **settings: Any,
) -> MarkovGame:
    """A game from transitions in any order, each with its row in `layout`. The arrays are copied.

    `bounds` holds each transition's lower and upper probability. With them, `probability` may be None.
    """
    limits.refuse_past(limits.MOST_TRANSITIONS, len(row), "the transitions")
    given = [next_state, *reward, *bounds, *([] if probability is None else [probability])]
    if len(reward) != len(layout.agents) or any(np.shape(column) != row.shape for column in given):
        raise DrmgError("each transition needs one next state, one probability and one reward an agent")
    order = np.argsort(row, kind="stable") if (row[1:] < row[:-1]).any() else slice(None)
    following = np.array(np.asarray(next_state)[order])
    chances = None if probability is None else np.array(np.asarray(probability)[order], np.float64)
    ends = [np.asarray(end, np.float64)[order] for end in bounds]
    rewards = np.empty((len(row), len(reward)))
    for agent, own in enumerate(reward):
        rewards[:, agent] = np.asarray(own)[order]
    del order
    starts = starts_of(np.bincount(row, minlength=layout.row_count))
    return MarkovGame.from_rows(
        layout, starts, following, chances, rewards, bounds=(ends[0], ends[1]) if ends else None, **settings
    )
