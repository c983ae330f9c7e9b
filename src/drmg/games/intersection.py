"""Cars with unreliable brakes meet at a crossing."""

from __future__ import annotations

from typing import TYPE_CHECKING

from drmg.games.rules import Move, game_from_rules, independent
from drmg.model.errors import real_number, whole_number

if TYPE_CHECKING:
    from drmg.model.game import MarkovGame

Road = tuple[str, ...]  # what each car is doing
CRASH = ("crash",)
CLEAR = ("clear",)
NAMES = ("north", "east", "south")

GO_REWARD = 7.0  # for driving through
EDGE_REWARD = 5.0  # for each car, when all brake and edge past each other
YIELD_COST = 8.0  # for stopping dead when another car pulls out
WAIT_COST = 1.0  # for letting a skidding car pass, which can be seen coming
SPEED_BONUS = 6.0  # for reaching the line fast and in control
SKID_COST = 7.0
CRASH_COST = 7.0  # for every car, since a crash closes the crossing


def intersection(cars: int = 2, failure: float = 0.3, horizon: int = 5) -> MarkovGame:
    """Each car brakes early or keeps its speed, and at the line it goes or brakes.

    A car that keeps its speed must brake late, which fails with probability `failure` and sends it skidding
    across. Two cars in the crossing crash.
    """
    cars = whole_number("cars", cars, 2, len(NAMES))
    failure = real_number("failure", failure, 0.0, 1.0)

    def legal(road: Road) -> list[tuple[str, ...]] | None:
        if road == CLEAR:
            return None
        doing = road * cars if road == CRASH else road
        return [
            ("brake", "go") if car in ("far", "fast", "slow") else ("go" if car == "skidding" else "brake",)
            for car in doing
        ]

    def move(road: Road, joint: tuple[str, ...]) -> Move[Road]:
        if road == CRASH:
            return [-CRASH_COST] * cars, [(CLEAR, 1.0)]
        if road[0] == "far":
            late = [("fast", 1 - failure), ("skidding", failure)]
            return [0.0] * cars, independent(late if action == "go" else [("slow", 1.0)] for action in joint)
        return _at_the_line(road, joint)

    return game_from_rules("intersection", NAMES[:cars], horizon, ("far",) * cars, legal, move, "/".join)


def _at_the_line(road: Road, joint: tuple[str, ...]) -> Move[Road]:
    rewards = [{"fast": SPEED_BONUS, "skidding": -SKID_COST}.get(car, 0.0) for car in road]
    entering = joint.count("go")
    if entering > 1:
        return rewards, [(CRASH, 1.0)]
    after = ["gone"] * len(road)
    for number, (car, action) in enumerate(zip(road, joint, strict=True)):
        if car not in ("fast", "slow"):
            continue
        if action == "go":
            rewards[number] += GO_REWARD
        elif entering:
            rewards[number] -= WAIT_COST if "skidding" in road else YIELD_COST
            after[number] = "slow"
        else:
            rewards[number] += EDGE_REWARD
    return rewards, [(tuple(after) if "slow" in after else CLEAR, 1.0)]
