"""List an OpenSpiel game's states and rows, breadth first."""

import math
import random
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any

from drmg.model.errors import Argument, DrmgError, TooLargeError, UnknownStateError
from drmg.model.labels import Label

# OpenSpiel's codes for who is to move.
CHANCE = -1
SIMULTANEOUS = -2
TERMINAL = -4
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
    """State k has `labels[k]`, `menus[k]` and rows from `first_row[k]`, read from the first position so labelled.

    A new table is empty, and one of `list_all`, `list_steps` and `find` fills it.
    """

    def __init__(self, game: Any, key: Callable[[Position], Label], pays_early: bool, max_rows: int) -> None:
        self.game = game
        self.key = key
        self._pays_early = pays_early
        self._max_rows = max_rows
        self.numbers: dict[Label, int] = {}
        self.labels: list[Label] = []
        self.menus: list[Menu] = []
        self.positions: list[Position] = []
        self.rows = Rows()
        self.first_row = [0]
        self._nothing = (0.0,) * game.num_players()
        self._most_cells = 3 * _OUTCOMES_A_ROW * max_rows
        self._scouted = False
        self.within_horizon = True
        self.starts: list[Outcome] = []
        # After `list_steps`, the states that play can be in at each step.
        self.steps: list[list[int]] = []

    def list_all(self, horizon: int) -> None:
        """Every state that play can reach. If they are too many, `within_horizon` tells where that showed."""
        self._open()
        moves_left = horizon - 1
        level_end = len(self.positions)
        for state, _ in enumerate(self.positions):
            if state == level_end:
                moves_left -= 1
                level_end = len(self.positions)
            self.within_horizon = moves_left > 0
            self._add_rows(state, self._number)
            if self._time_to_scout():
                self._scout(moves_left - 2)
                if moves_left - 2 < _SCOUTING_DEPTH:
                    self.within_horizon = False
                    self._scout(_SCOUTING_DEPTH)

    def list_steps(self, horizon: int, starts: Sequence[Position] | None) -> None:
        """The states within `horizon` moves of the starts. Those that only the last move reaches get just a label."""
        if starts is None:
            self._open()
        else:
            self.starts = [(self._number(position), 1 / len(starts), self._nothing) for position in starts]
        level = list(range(len(self.labels)))
        rows = 0
        listed = 0
        for step in range(horizon):
            self.steps.append(level)
            rows += sum(self.first_row[state + 1] - self.first_row[state] for state in level)
            if rows > self._max_rows:
                self._refuse(f"{rows:,} joint actions in its first {step + 1:,} steps")
            moves_left = horizon - step - 1
            new_states = range(listed, len(self.positions))
            listed = len(self.positions)
            for state in new_states:
                self._add_rows(state, self._number if moves_left else self._label)
                if self._time_to_scout():
                    self._scout(moves_left - 2)
            spans = (self.first_row[state : state + 2] for state in level)
            level = sorted({state for span in spans for state, _, _ in self.rows.outcomes(*span)} - {ENDED})

    def find(self, labels: Iterable[Label]) -> list[Position]:
        """A position for each label, from as few moves as it takes. As in a game, a label's text finds it too."""
        wanted = {str(label): label for label in labels}
        found: dict[str, Position] = {}

        def arrive(position: Position) -> int:
            state = self._number(position)
            if (text := str(self.labels[state])) in wanted:
                found.setdefault(text, position)
            return state

        self.openings(arrive)
        try:
            for state, _ in enumerate(self.positions):
                if len(found) == len(wanted):
                    break
                self._add_rows(state, arrive)
        except TooLargeError as error:
            if len(found) < len(wanted):
                raise TooLargeError(
                    error, ". The search for the states of ", Argument("initial"), " went no further"
                ) from None
        missing = [label for text, label in wanted.items() if text not in found]
        if missing:
            raise UnknownStateError(f"there is no state {missing[0]!r} that play can reach")
        return list(found.values())

    def _open(self) -> None:
        self.starts = self.openings(self._number)
        if not self.labels:
            raise DrmgError("the game ends before anyone moves")

    def _add_rows(self, state: int, arrive: Arrival) -> None:
        menu = self.menus[state]
        self.play(self.positions[state], menu, product(*menu), arrive, self.rows)

    def _time_to_scout(self) -> bool:
        """True once, when the game has shown itself not to be small."""
        if self._scouted:
            return False
        self._scouted = len(self.rows.cells) > 3 * _OUTCOMES_BEFORE_SCOUTING
        return self._scouted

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

    def _scout(self, deepest: int) -> None:
        """Refuse a vast game early. Near the start most moves lead to known states, but far from it to new ones.

        It counts states up to `deepest` + 1 moves beyond those found.
        """
        if deepest < 0:
            return
        rng = random.Random(0)
        seen = set(self.labels)
        rows = self.first_row[-1]
        waiting = [(0, *known) for known in zip(self.positions, self.menus, strict=True)]
        depth = 0

        def arrive(position: Position) -> int:
            nonlocal rows
            if (label := self.key(position)) not in seen:
                seen.add(label)
                menu = menu_of(position)
                rows += math.prod(map(len, menu))
                if rows > self._max_rows:
                    self._refuse(f"{rows:,} joint actions in its first {len(seen):,} states")
                if depth < min(deepest, _SCOUTING_DEPTH):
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

    def _label(self, position: Position) -> int:
        """The number of a state in which nobody will move."""
        label = self.key(position)
        if label not in self.numbers:
            self.numbers[label] = len(self.labels)
            self.labels.append(label)
        return self.numbers[label]

    def _refuse(self, size: str) -> None:
        raise TooLargeError(
            f"too large: {self.game.get_type().short_name} has {size}, and max_rows is {self._max_rows:,}. Choose a "
            "shorter horizon or smaller parameters, give a state= that leaves out move counters and history, or "
            "raise max_rows"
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
