"""Two robots cross a slippery floor to opposite corners."""

from __future__ import annotations

from typing import TYPE_CHECKING

from drmg.games.rules import Move, game_from_rules, independent
from drmg.model.errors import real_number, whole_number

if TYPE_CHECKING:
    from drmg.model.game import MarkovGame

Cell = tuple[int, int]  # column and row, from the bottom left
Floor = tuple[Cell, ...]  # each robot's cell
HOME = (-1, -1)  # where a robot is once it has left the floor
HEADINGS = {"up": (0, 1), "down": (0, -1), "left": (-1, 0), "right": (1, 0)}
LARGEST_SIZE = 8

GOAL_REWARD = 1.0
STEP_COST = 0.05
BUMP_COST = 0.5


def grid(size: int = 3, slip: float = 0.2, horizon: int | None = None) -> MarkovGame:
    """The robots start in the bottom corners of a square, and each heads for the far top corner.

    A move fails with probability `slip`, and the robot stays. Robots that aim for one cell, or for each other's,
    bump and stay. A robot on its goal is paid and leaves. The default horizon is 3 × size − 1.
    """
    size = whole_number("size", size, 2, LARGEST_SIZE)
    slip = real_number("slip", slip, 0.0, 1.0)
    goals = ((size - 1, size - 1), (0, size - 1))

    def legal(floor: Floor) -> list[list[str]] | None:
        if floor == (HOME, HOME):
            return None
        return [
            ["wait"] if cell in (goal, HOME) else [*headings(cell), "wait"]
            for cell, goal in zip(floor, goals, strict=True)
        ]

    def headings(cell: Cell) -> list[str]:
        return [name for name in HEADINGS if all(0 <= part < size for part in _toward(cell, name))]

    def move(floor: Floor, joint: tuple[str, ...]) -> Move[Floor]:
        staying = tuple(HOME if cell == goal else cell for cell, goal in zip(floor, goals, strict=True))
        rewards = [
            GOAL_REWARD if cell == goal else 0.0 if cell == HOME else -STEP_COST
            for cell, goal in zip(floor, goals, strict=True)
        ]
        aims = tuple(map(_toward, staying, joint))
        if HOME not in staying and (aims[0] == aims[1] or aims == staying[::-1]):
            return [reward - BUMP_COST for reward in rewards], [(staying, 1.0)]
        outcomes = independent([(aim, 1 - slip), (cell, slip)] for aim, cell in zip(aims, staying, strict=True))
        # A robot cannot follow into the cell of one that slipped.
        return rewards, [(staying if cells[0] == cells[1] else cells, chance) for cells, chance in outcomes]

    steps = 3 * size - 1 if horizon is None else horizon
    start: Floor = ((0, 0), (size - 1, 0))
    return game_from_rules("grid", ("red", "blue"), steps, start, legal, move, _label)


def _toward(cell: Cell, action: str) -> Cell:
    across, up = HEADINGS.get(action, (0, 0))
    return cell[0] + across, cell[1] + up


def _label(floor: Floor) -> str:
    return "/".join("home" if cell == HOME else f"{chr(ord('a') + cell[0])}{cell[1] + 1}" for cell in floor)
