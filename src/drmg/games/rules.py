"""A built-in game from its rules, with states named in text."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

if TYPE_CHECKING:
    from drmg.model.game import MarkovGame

State = TypeVar("State", bound=Hashable)
# The agents' rewards, and each next state with its probability.
Move = tuple[Sequence[float], Iterable[tuple[State, float]]]


def game_from_rules(
    name: str,
    agents: Sequence[str],
    horizon: int,
    start: State,
    legal: Callable[[State], Sequence[Sequence[str]] | None],
    move: Callable[[State, tuple[str, ...]], Move[State]],
    label: Callable[[State], str],
    discount: float = 1.0,
) -> MarkovGame:
    """`legal` gives each agent's actions, or None in a terminal state. Labels are sorted, as a table's are."""
    from drmg.model.game import MarkovGame

    def outcomes(state: State, joint_action: tuple[str, ...]) -> list[tuple[float, State, Sequence[float]]]:
        rewards, next_states = move(state, joint_action)
        return [(probability, following, rewards) for following, probability in next_states if probability > 0]

    game = MarkovGame.from_function(
        outcomes,
        initial=start,
        actions=lambda state: dict(zip(agents, legal(state) or (), strict=True)),
        horizon=horizon,
        discount=discount,
        terminal=lambda state: legal(state) is None,
        fixed_rewards=True,
        progress=False,
    )
    return _named(game, name, label)


def _named(game: MarkovGame, name: str, label: Callable[[Any], str]) -> MarkovGame:
    from drmg.model.coded_game import game_from_codes

    layout = game.layout
    row = game.possible().row
    state = layout.node_of_row(row)
    taken = layout.action_positions(state, row - layout.row_start[state])
    states, rank = np.unique([label(each) for each in game.states], return_inverse=True)
    actions = [np.unique(np.array(own), return_inverse=True) for own in game.actions]
    return game_from_codes(
        states=tuple(states.tolist()),
        agents=game.agents,
        actions=[labels.tolist() for labels, _ in actions],
        state=rank[state],
        action=[ranks[positions] for (_, ranks), positions in zip(actions, taken.T, strict=True)],
        next_state=rank[game.next_state],
        probability=game.probability,
        reward=game.reward.T,
        horizon=game.horizon,
        discount=game.discount,
        initial=label(game.states[int(game.initial.argmax())]),
        name=name,
        fixed_rewards=True,
    )


def independent(lotteries: Iterable[Iterable[tuple[State, float]]]) -> list[tuple[tuple[State, ...], float]]:
    """The joint outcomes of one lottery an agent."""
    return [
        (tuple(outcome for outcome, _ in draws), math.prod(chance for _, chance in draws))
        for draws in product(*lotteries)
    ]
