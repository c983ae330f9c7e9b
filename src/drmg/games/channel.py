"""Many radios share a few channels, and heavy use brings an outage nearer."""

from __future__ import annotations

from typing import TYPE_CHECKING

from drmg.model.errors import whole_number

if TYPE_CHECKING:
    from drmg.kernels.arrays import Floats, Ints
    from drmg.model.count_game import CountGame

# A sender's signal over the noise on the first channel, the interference from all radios at once, and a send's cost.
SIGNAL = 15.0
CROWDING = 10.0
ENERGY = 0.1
MOST_CHANNELS = 8
MOST_LEVELS = 100


def channel(agents: int = 20, channels: int = 2, levels: int = 4, horizon: int = 10) -> CountGame:
    """In each slot every radio waits, for nothing, or sends on a channel, for its rate less the cost of energy.

    On channel c, at noise level k and with a share x of the radios sending beside it, the rate is
    log(1 + (15 / c) / (k + 10 x)) / log 16. With a share u of the radios sending, the noise rises one level with
    probability 0.1 + 0.4 u and falls one with probability 0.5 − 0.4 u. Past the top level, an outage ends the game.
    """
    import numpy as np

    from drmg.model.count_game import CountGame

    agents = whole_number("agents", agents, 2)
    levels = whole_number("levels", levels, 1, MOST_LEVELS)
    numbers = np.arange(1, whole_number("channels", channels, 1, MOST_CHANNELS) + 1)
    states = [*(f"noise {level}" for level in range(1, levels + 1)), "outage"]

    def transitions(state: str, counts: Ints) -> dict[str, Floats]:
        below = states.index(state)
        sending = 1 - counts[:, 0] / agents
        rises = 0.1 + 0.4 * sending
        falls = (0.5 - 0.4 * sending) * (below > 0)
        return {states[max(below - 1, 0)]: falls, state: 1 - rises - falls, states[below + 1]: rises}

    def rewards(state: str, counts: Ints) -> Floats:
        noise = states.index(state) + 1 + CROWDING * np.maximum(counts[:, 1:] - 1, 0) / agents
        rate = np.log1p(SIGNAL / numbers / noise) / np.log1p(SIGNAL)
        return np.column_stack([np.zeros(len(counts)), rate - ENERGY])

    return CountGame.from_functions(
        transitions,
        rewards,
        agents={"radio": agents},
        actions=["wait", *(f"channel {number}" for number in numbers)],
        states=states,
        terminal=["outage"],
        horizon=horizon,
        name="channel",
    )
