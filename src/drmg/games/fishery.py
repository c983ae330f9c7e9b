"""Boats share a stock of fish that can collapse."""

from __future__ import annotations

from typing import TYPE_CHECKING

from drmg.games.rules import Move, game_from_rules
from drmg.model.errors import whole_number

if TYPE_CHECKING:
    from drmg.model.game import MarkovGame

# A boat's catch from a full stock. Smaller stocks yield in proportion.
CATCH = {"light": 0.6, "heavy": 1.0}
MOST_BOATS = 10
MOST_LEVELS = 50


def fishery(agents: int = 2, levels: int = 4, horizon: int = 8) -> MarkovGame:
    """Each season every boat fishes lightly or heavily, from a stock that starts full.

    With a share h of the boats fishing heavily, the stock falls one level with probability 0.1 + 0.7 h and rises
    one with probability 0.6 − 0.5 h. At level 0 it has collapsed and the game ends.
    """
    agents = whole_number("agents", agents, 1, MOST_BOATS)
    levels = whole_number("levels", levels, 1, MOST_LEVELS)

    def legal(stock: int) -> list[list[str]] | None:
        return [list(CATCH)] * agents if stock else None

    def move(stock: int, joint: tuple[str, ...]) -> Move[int]:
        heavy = joint.count("heavy") / agents
        fall = 0.1 + 0.7 * heavy
        rise = 0.6 - 0.5 * heavy
        outcomes = [(stock - 1, fall), (stock, 1 - fall - rise), (min(stock + 1, levels), rise)]
        return [CATCH[effort] * stock / levels for effort in joint], outcomes

    def label(stock: int) -> str:
        return f"stock {stock:0{len(str(levels))}}" if stock else "collapsed"

    boats = [f"boat{number + 1}" for number in range(agents)]
    return game_from_rules("fishery", boats, horizon, levels, legal, move, label)
