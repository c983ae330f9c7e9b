"""What mass earns when TV or contamination moves it to the worst next state, as far as the steps so far show."""

from typing import NamedTuple

import numpy as np

from drmg.kernels.arrays import Floats, floats


class Floors(NamedTuple):
    """Values are kept as *rates*, for each step that is left, so that they serve at every step."""

    rate: Floats  # (agents,): the worst state's
    # (landings, agents): some transitions' rewards, and their next states' rates. One of them is the worst to make.
    rewards: Floats
    rates: Floats

    @classmethod
    def unknown(cls, agents: int) -> "Floors":
        return cls(np.zeros(agents), np.zeros((3, agents)), np.zeros((3, agents)))

    @classmethod
    def among(cls, rewards: Floats, rates: Floats, lasting: float, paid: Floats, ending: Floats | None) -> "Floors":
        """From a sample of transitions that go on, which have about `lasting` steps left.

        A sample may miss a rare penalty. So `paid` is the lowest reward of all, and `ending` that of all endings.
        """
        worst = (rewards + lasting * rates).argmin(axis=0), np.arange(len(paid))
        going = rewards[worst], rates[worst]
        landings = going, (paid, rates.max(axis=0)), going if ending is None else (ending, np.zeros(len(paid)))
        rate = rates.min(axis=0) if ending is None else rates.min(axis=0, initial=0.0)
        return cls(rate, *floats(landings).swapaxes(0, 1))

    def worst_state(self, lasting: Floats) -> Floats:
        """(states, agents), where `lasting` (states,) is what a rate of 1 is worth from the next step on."""
        return lasting[:, None] * self.rate

    def worst_landing(self, lasting: Floats) -> Floats:
        """The same for a next state together with the reward for entering it."""
        return floats((self.rewards + lasting[:, None, None] * self.rates).min(axis=1))
