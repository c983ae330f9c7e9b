"""List an OpenSpiel game's states and rows, breadth first."""

import math
import random
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any

from drmg.model.errors import DrmgError, TooLargeError
from drmg.model.layout import Label

# OpenSpiel's codes for who is to move.
CHANCE, SIMULTANEOUS, TERMINAL = -1, -2, -4
# The action of a player with no move, and the number of the terminal state.
WAIT = ENDED = -1
_OUTCOMES_A_ROW = 10
_OUTCOMES_BEFORE_SCOUTING = 10_000
_SCOUTING_DEPTH = 30

Position = Any  # a pyspiel.State
Menu = tuple[tuple[int, ...], ...]
Outcome = tuple[int, float, tuple[float, ...]]  # the next state's number, the probability, the rewards
# Told of each position that a move leads to, and gives its state's number.
Arrival = Callable[[Position], int]


class Rows:
    """Rows of outcomes in one flat list. With a tuple an outcome, the garbage collector would double the time."""

    def __init__(self) -> None:
        self.cells: list[Any] = []  # the three parts of each outcome in turn
        self.starts = [0]  # where each row starts in `cells`

    def __getitem__(self, row: int) -> list[Any]:
        return self.cells[self.starts[row] : self.starts[row + 1]]

    def outcomes(self, first: int, stop: int) -> list[Outcome]:
        """The outcomes of a range of rows."""
        cells = self.cells[self.starts[first] : self.starts[stop]]
        return list(zip(cells[::3], cells[1::3], cells[2::3], strict=True))


class Table:
    """State k has `labels[k]`, `menus[k]` and rows from `first_row[k]`, read from the first position so labelled."""

    def __init__(self, game: Any, key: Callable[[Position], Label], pays_early: bool, max_rows: int) -> None:
        self.game, self.key, self._pays_early, self._max_rows = game, key, pays_early, max_rows
        self.numbers: dict[Label, int] = {}
        self.labels: list[Label] = []
        self.menus: list[Menu] = []
        self.positions: list[Position] = []
        self.rows, self.first_row = Rows(), [0]
        self._nothing, self._most_cells = (0.0,) * game.num_players(), 3 * _OUTCOMES_A_ROW * max_rows
        self.starts = self.openings(self._number)
        scouted = False
        for position, menu in zip(self.positions, self.menus, strict=True):
            self.play(position, menu, product(*menu), self._number, self.rows)
            if not scouted and len(self.rows.cells) > 3 * _OUTCOMES_BEFORE_SCOUTING:
                self._scout()
                scouted = True
        if not self.labels:
            raise DrmgError("the game ends before anyone moves")

    def openings(self, arrive: Arrival) -> list[Outcome]:
        rows = Rows()
        self._settle(self.game.new_initial_state(), 1.0, self._nothing, arrive, rows.cells)
        rows.starts.append(len(rows.cells))
        return rows.outcomes(0, 1)

    def play(
        self, position: Position, menu: Menu, joint_actions: Iterable[Sequence[int]], arrive: Arrival, rows: Rows
    ) -> None:
        """Add a row for each of some joint actions."""
        before = tuple(position.returns()) if self._pays_early else self._nothing
        everyone_moves = position.current_player() == SIMULTANEOUS and (WAIT,) not in menu
        for joint in joint_actions:
            following = position.clone()
            if everyone_moves:
                following.apply_actions(joint)
            else:
                make_move(following, joint)
            self._settle(following, 1.0, before, arrive, rows.cells)
            rows.starts.append(len(rows.cells))

    def _scout(self) -> None:
        """Refuse a vast game early. Near the start most moves lead to known states, but far from it to new ones."""
        rng, seen, rows = random.Random(0), set(self.labels), self.first_row[-1]
        waiting, depth = [(0, *known) for known in zip(self.positions, self.menus, strict=True)], 0

        def arrive(position: Position) -> int:
            nonlocal rows
            if (label := self.key(position)) not in seen:
                seen.add(label)
                menu = menu_of(position)
                rows += math.prod(map(len, menu))
                if rows > self._max_rows:
                    self._refuse(f"{rows:,} joint actions in its first {len(seen):,} states")
                if depth < _SCOUTING_DEPTH:
                    waiting.append((depth + 1, position, menu))
            return 0

        while waiting:
            depth, position, menu = waiting.pop()
            following = position.clone()
            make_move(following, [rng.choice(own) for own in menu])
            self._settle(following, 1.0, self._nothing, arrive, [])

    def _settle(
        self, position: Position, chance: float, before: tuple[float, ...], arrive: Arrival, cells: list[Any]
    ) -> None:
        """Add the outcomes that the chance nodes from here lead to. It uses up `position`, which saves a copy."""
        while (player := position.current_player()) == CHANCE:
            *draws, (last, last_chance) = position.chance_outcomes()
            if len(cells) > self._most_cells:
                self._refuse(f"more than {_OUTCOMES_A_ROW} × max_rows chance outcomes")
            for draw, its_chance in draws:
                self._settle(position.child(draw), chance * its_chance, before, arrive, cells)
            position.apply_action(last)
            chance *= last_chance
        if chance > 0:
            ended = player == TERMINAL
            paid = _change(before, position.returns()) if ended or self._pays_early else self._nothing
            cells += ENDED if ended else arrive(position), chance, paid

    def _number(self, position: Position) -> int:
        label = self.key(position)
        number = self.numbers.get(label)
        if number is None:
            number = self.numbers[label] = len(self.labels)
            self.labels.append(label)
            self.positions.append(position)
            self.menus.append(menu_of(position))
            self.first_row.append(self.first_row[-1] + math.prod(map(len, self.menus[-1])))
            if self.first_row[-1] > self._max_rows:
                self._refuse(f"{self.first_row[-1]:,} joint actions in its first {len(self.labels):,} states")
        return number

    def _refuse(self, size: str) -> None:
        raise TooLargeError(
            f"too large: {self.game.get_type().short_name} has {size}, and max_rows is {self._max_rows:,}. Choose "
            "smaller parameters, give a state= that leaves out move counters and history, or raise max_rows"
        )


def menu_of(position: Position) -> Menu:
    """Each player's legal actions."""
    return tuple([tuple(sorted(position.legal_actions(player))) or (WAIT,) for player in range(position.num_players())])


def make_move(position: Position, joint_action: Sequence[int]) -> None:
    player = position.current_player()
    if player == SIMULTANEOUS:
        # OpenSpiel's convention is that a player with no legal action passes 0.
        position.apply_actions([max(action, 0) for action in joint_action])
    else:
        position.apply_action(joint_action[player])


def _change(before: Sequence[float], after: Sequence[float]) -> tuple[float, ...]:
    # The subtraction leaves noise in the last digits, which would split equal rewards into different outcomes.
    return tuple(
        round(new - old, 12 - math.ceil(math.log10(max(abs(old), abs(new))))) if old else new
        for old, new in zip(before, after, strict=True)
    )
