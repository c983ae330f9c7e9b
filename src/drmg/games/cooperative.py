"""A stand-in for the cooperative game in f-MORNAVI's experiments, whose own numbers are not known."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from drmg.games.rules import Move, game_from_rules

if TYPE_CHECKING:
    from drmg.model.game import MarkovGame

ROADS = {("risky", "risky"): [("high", 0.8), ("trap", 0.2)], ("safe", "safe"): [("medium", 1.0)]}
DISAGREEMENT = [("medium", 0.5), ("trap", 0.5)]
# Both agents' rewards for each joint action in a state.
Payoffs = Mapping[tuple[str, ...], Sequence[float]]


def cooperative() -> MarkovGame:
    """Two agents choose a road, then collect 1 in the high state, 0.6 in the medium one and 0 in the trap.

    The safe road overtakes the risky one at radius 0.5 under TV, and at 0.10465 under KL.
    """
    prizes = {"high": 1.0, "medium": 0.6, "trap": 0.0}
    return two_roads("cooperative", {state: {("collect", "collect"): (paid, paid)} for state, paid in prizes.items()})


def two_roads(name: str, second_step: Mapping[str, Payoffs]) -> MarkovGame:
    """The choice of a road, followed by a one-shot game in the state that it leads to."""

    def legal(state: str) -> list[list[str]] | None:
        if state == "start":
            return [["risky", "safe"]] * 2
        return [sorted(set(own)) for own in zip(*second_step[state], strict=True)] if state in second_step else None

    def move(state: str, joint: tuple[str, ...]) -> Move[str]:
        if state == "start":
            return (0.0, 0.0), ROADS.get((joint[0], joint[1]), DISAGREEMENT)
        return second_step[state][joint], [("over", 1.0)]

    return game_from_rules(name, ["a", "b"], 2, "start", legal, move, str)
