"""Many drivers choose among roads that fail under load."""

from __future__ import annotations

from typing import TYPE_CHECKING

from drmg.model.errors import whole_number

if TYPE_CHECKING:
    from drmg.kernels.arrays import Floats, Ints
    from drmg.model.count_game import CountGame

# Each road's speed when empty, the share of all drivers that halves it, and its chance of an incident when full.
ROADS = {"highway": (1.0, 0.55, 0.5), "avenue": (0.7, 0.35, 0.3), "lane": (0.45, 0.2, 0.2)}
MOST_LEVELS = 100


def congestion(agents: int = 20, roads: int = 3, levels: int = 3, horizon: int = 10) -> CountGame:
    """Each day every driver picks a road and earns its speed, free speed / (1 + (load / capacity)²).

    The load is the share of drivers on the road. While all is clear, a road has an incident with a probability in
    proportion to its load. An incident at level k divides that road's capacity by 1 + k. It grows by one level with
    probability 0.1 + 0.6 load, and clears with probability 0.5 (1 − load).
    """
    import numpy as np

    from drmg.model.count_game import CountGame

    agents = whole_number("agents", agents, 2)
    levels = whole_number("levels", levels, 1, MOST_LEVELS)
    names = list(ROADS)[: whole_number("roads", roads, 2, len(ROADS))]
    speed, capacity, fragility = np.array([ROADS[name] for name in names]).T
    incidents = {f"{name} {level}": (road, level) for road, name in enumerate(names) for level in range(1, levels + 1)}

    def transitions(state: str, counts: Ints) -> dict[str, Floats]:
        load = counts / agents
        if state == "clear":
            risk = load * fragility
            return {"clear": 1 - risk.sum(axis=1)} | {f"{name} 1": risk[:, road] for road, name in enumerate(names)}
        road, level = incidents[state]
        clears = 0.5 * (1 - load[:, road])
        grows = 0.1 + 0.6 * load[:, road]
        if level == levels:
            return {"clear": clears, state: 1 - clears}
        return {"clear": clears, state: 1 - clears - grows, f"{names[road]} {level + 1}": grows}

    def rewards(state: str, counts: Ints) -> Floats:
        road, level = incidents.get(state, (0, 0))
        room = capacity / (1 + level * (np.arange(len(names)) == road))
        return np.asarray(speed / (1 + (counts / agents / room) ** 2))

    return CountGame.from_functions(
        transitions,
        rewards,
        agents={"driver": agents},
        actions=names,
        states=["clear", *incidents],
        horizon=horizon,
        name="congestion",
    )
