"""A game from its rules, by listing every state that play can reach."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import product
from typing import TYPE_CHECKING, TypeVar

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
) -> MarkovGame:
    """`legal` gives each agent's actions, or None in a terminal state. Labels are sorted, as a table's are."""
    from drmg.model.coded import game_from_codes

    found = [start]
    numbers = {start: 0}
    lines = []
    for number, state in enumerate(found):
        options = legal(state)
        if options:
            for joint in product(*options):
                rewards, outcomes = move(state, joint)
                for following, probability in outcomes:
                    if probability > 0:
                        if numbers.setdefault(following, len(found)) == len(found):
                            found.append(following)
                        lines.append((number, joint, numbers[following], probability, rewards))
    origin, joints, target, chance, paid = map(np.array, zip(*lines, strict=True))
    states, rank = np.unique([label(state) for state in found], return_inverse=True)
    actions = [np.unique(own, return_inverse=True) for own in joints.T]
    return game_from_codes(
        states=tuple(states.tolist()),
        agents=agents,
        actions=[labels.tolist() for labels, _ in actions],
        state=rank[origin],
        action=[codes for _, codes in actions],
        next_state=rank[target],
        probability=chance,
        reward=paid.T,
        horizon=horizon,
        initial=label(start),
        name=name,
        fixed_rewards=True,
    )


def independent(lotteries: Iterable[Iterable[tuple[State, float]]]) -> list[tuple[tuple[State, ...], float]]:
    """The joint outcomes of one lottery an agent."""
    return [
        (tuple(outcome for outcome, _ in draws), math.prod(chance for _, chance in draws))
        for draws in product(*lotteries)
    ]
