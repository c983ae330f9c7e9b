"""Linear games: a small gamble that robust play declines, and seeded random ones of any size."""

from __future__ import annotations

from typing import TYPE_CHECKING

from drmg.model import limits
from drmg.model.errors import real_number, whole_number

if TYPE_CHECKING:
    from drmg.model.linear_game import LinearGame

# Where each factor leads, and what that state pays at every step.
PLACES = {"first": (1.0, 0.0), "second": (0.0, 1.0), "fail": (0.0, 0.0), "neutral": (0.45, 0.45)}


def gamble(failure: float = 0.0, horizon: int = 3) -> LinearGame:
    """Each agent that plays 1 at the start moves probability 0.2 from "neutral" to one of the agents winning.

    A winner's state falls to "fail" with probability `failure` at each step. The neutral factor has no ball.
    """
    import numpy as np

    from drmg.model.linear_game import LinearGame

    failure = real_number("failure", failure, 0.0, 1.0)

    def features(state: str, joint_action: tuple[int, ...]) -> list[float]:
        if state == "start":
            stakes = sum(joint_action)
            return [0.1 * stakes, 0.1 * stakes, 0.1, 0.9 - 0.2 * stakes]
        falls = failure * (state != "neutral")
        return [(1 - falls) * (place == state) + falls * (place == "fail") for place in PLACES]

    return LinearGame(
        features,
        lambda state, joint_action: PLACES.get(state, (0.0, 0.0)),
        np.eye(4, 5, 1),
        actions={"first": [0, 1], "second": [0, 1]},
        states=["start", *PLACES],
        horizon=horizon,
        reward_range=(0, 1),
        exposure=[1, 1, 1, 0],
        name="gamble",
    )


def random_linear(
    states: int = 100, features: int = 10, actions: int = 2, horizon: int = 4, seed: int = 0
) -> LinearGame:
    """Two agents. State s is in region s mod `features`, and factor j puts 0.8 on region j and spreads the rest.

    Features are Dirichlet(0.2). A reward is 0.75 × the agent's liking for the region + 0.25 × noise, both uniform.
    The likings do not depend on the number of states, so where play leads matters as much at any size.
    """
    import numpy as np

    from drmg.model.linear_game import LinearGame

    width = whole_number("features", features, 1, 1000)
    actions = whole_number("actions", actions, 1, 100)
    states = whole_number("states", states, width)
    rng = np.random.default_rng(whole_number("seed", seed))
    limits.refuse_past(limits.MOST_DENSE_ENTRIES // 10, states * actions**2 * width, "the game's features")
    liking = rng.random((2, width))
    region = np.arange(states) % width
    inside = (region == np.arange(width)[:, None]) * rng.uniform(0.5, 1.5, states)
    return LinearGame(
        rng.dirichlet(np.full(width, 0.2), (states, actions, actions)),
        0.75 * liking[:, region, None, None] + 0.25 * rng.random((2, states, actions, actions)),
        0.8 * inside / inside.sum(axis=1, keepdims=True) + 0.2 / states,
        actions=[range(actions)] * 2,
        horizon=horizon,
        reward_range=(0, 1),
        initial=np.full(states, 1 / states),
        name="random-linear",
    )
