"""Check that a state's label holds all that matters, by replaying moves from other histories with that label."""

import math
import random
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import NoReturn

from drmg.adapters.openspiel_table import ENDED, Outcome, Position, Rows, Table, menu_of
from drmg.model.errors import ContradictionError
from drmg.model.layout import choice_from_menu

_UNKNOWN = -2
_ROUNDING = 1e-9

Reached = list[tuple[int, Position]]  # positions, each with its state's number


def check_key(table: Table, starts: Reached, horizon: int, budget: int) -> None:
    """Replay about `budget` moves: every history if that is enough, and otherwise walks from all over the table.

    Rows are compared with their exact probabilities, so a Markov key never fails.
    """
    if _histories_fit(table, starts, horizon, budget):
        _replay_everything(table, starts, horizon)
    else:
        _replay_walks(table, starts, horizon, budget)


def _histories_fit(table: Table, starts: Reached, horizon: int, budget: int) -> bool:
    level = [state for state, _ in starts]
    for step in range(horizon):
        spans = [table.first_row[state : state + 2] for state in level]
        budget -= sum(stop - first for first, stop in spans)
        if budget < 0:
            return False
        if step + 1 < horizon:
            level = [state for span in spans for state, _, _ in table.rows.outcomes(*span) if state != ENDED]
    return True


def _replay_everything(table: Table, starts: Reached, horizon: int) -> None:
    level = starts
    for _ in range(horizon):
        level = [
            reached
            for state, position in level
            for reached in _replay(table, state, position, list(product(*table.menus[state])))
        ]


def _replay_walks(table: Table, starts: Reached, horizon: int, budget: int) -> None:
    """Half the walks leave from a start, as play does, and half from any state, to reach what play seldom does."""
    rng = random.Random(0)
    walks = 0
    while budget > 0:
        walks += 1
        state = rng.randrange(len(table.positions))
        reached = starts if walks % 2 else [(state, table.positions[state])]
        for _ in range(min(horizon + 1 - walks % 2, budget)):
            state, position = rng.choice(reached)
            reached = _replay(table, state, position, [tuple(map(rng.choice, table.menus[state]))])
            budget -= 1
            if not reached:
                break


def openings(table: Table) -> Reached:
    """Every history that leads to the first move."""
    arrivals = _Arrivals(table)
    table.openings(arrivals.note)
    return arrivals.reached


class _Arrivals:
    def __init__(self, table: Table) -> None:
        self._table = table
        self.reached: Reached = []

    def note(self, position: Position) -> int:
        state = self._table.numbers.get(self._table.key(position), _UNKNOWN)
        self.reached.append((state, position))
        return state


def _replay(table: Table, state: int, position: Position, joint_actions: Sequence[tuple[int, ...]]) -> Reached:
    """Compare some moves from a position with its state's rows. Returns where they lead, if it has rows too."""
    menu = table.menus[state]
    arrivals = _Arrivals(table)
    if (own_menu := menu_of(position)) != menu:
        _refuse(table, state, position, f"the legal actions are {menu}", f"they are {own_menu}")
    replayed = Rows()
    table.play(position, menu, joint_actions, arrivals.note, replayed)
    for number, joint in enumerate(joint_actions):
        row = table.first_row[state] + choice_from_menu(menu, joint)
        if replayed[number] == table.rows[row]:
            continue
        listed = table.rows.outcomes(row, row + 1)
        found = replayed.outcomes(number, number + 1)
        if not _alike(listed, found):
            first = _described(table, listed)
            second = _described(table, found)
            _refuse(table, state, position, f"the joint action {joint} {first}", f"it {second}")
    return [(following, reached) for following, reached in arrivals.reached if following < len(table.positions)]


def _alike(first: list[Outcome], second: list[Outcome]) -> bool:
    """Whether two rows are one distribution, whatever the order and the splitting of their outcomes."""
    scale = max(abs(reward) for _, _, rewards in first + second for reward in rewards)
    surplus: dict[int, list[tuple[float, tuple[float, ...]]]] = defaultdict(list)
    for sign, row in ((1, first), (-1, second)):
        for state, chance, rewards in row:
            surplus[state].append((sign * chance, rewards))
    return all(
        abs(sum(chance for chance, other in group if math.dist(rewards, other) <= _ROUNDING * scale)) <= _ROUNDING
        for group in surplus.values()
        for _, rewards in group
    )


def _described(table: Table, row: list[Outcome]) -> str:
    names = {ENDED: "the end", _UNKNOWN: "a new state"}
    parts = [
        f"pays {list(rewards)} and leads to {names.get(state) or repr(table.labels[state])} (probability {chance:.3g})"
        for state, chance, rewards in row[:3]
    ]
    return " or ".join(parts + ["..."] * (len(row) > 3))


def _refuse(table: Table, state: int, position: Position, first: str, second: str) -> NoReturn:
    raise ContradictionError(
        f"the state's key is not Markov: two histories share the label {table.labels[state]!r} and go on differently. "
        f"After the actions {table.positions[state].history()}, {first}. After {position.history()}, {second}. "
        "Pass from_openspiel a state= function whose label holds what is missing"
    )
