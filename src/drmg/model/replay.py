"""V-learning's output: a policy that replays what the agents played while they learned. It is not Markov."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, NoReturn

import numpy as np

from drmg.kernels.arrays import Floats, Ints
from drmg.model.errors import DrmgError
from drmg.model.labels import Label
from drmg.model.outline import Outline


class Visits(NamedTuple):
    """One entry for each batch of episodes, step, and state that the batch acted in, in that order."""

    first: Ints  # (batches * horizon + 1,): where the entries of each batch and step start
    state: Ints  # (entries,)
    keep: Floats  # (entries,): the weight left to the earlier entries of the same step and state
    play: Floats  # (entries, agents, most options), over each agent's legal actions


@dataclass(eq=False, repr=False)
class ReplayPolicy:
    """The agents share an *index*, a batch's number, which they first draw from `start`.

    At each step they draw one of the batches before the index that acted in this step and state, play as they did
    then, and make it the index. If there is none, they play uniformly for the rest of the episode.
    """

    outline: Outline
    visits: Visits
    start: Floats  # (batches + 1,)
    _next_step: int = field(default=0, init=False)
    _index: int = field(default=0, init=False)

    @property
    def horizon(self) -> int:
        return self.outline.frame.horizon

    @property
    def agents(self) -> tuple[str, ...]:
        return self.outline.agents

    def act(self, step: int, state: Label, rng: np.random.Generator | int | None = None) -> tuple[Label, ...]:
        """Draw a joint action. Step 0 begins an episode, and the other steps must follow in order.

        The policy remembers the index, so give each episode that runs at the same time its own `copy.copy`.
        """
        position, rng, step = self.outline.position_to_act(step, state), np.random.default_rng(rng), int(step)
        if step == 0:
            self._index = int(rng.choice(len(self.start), p=self.start))
        elif step != self._next_step:
            raise DrmgError(f"this policy remembers its episode, so step {step} must come right after step {step - 1}")
        order, keys = self._sorted
        base, node = (position * self.horizon + step) * len(self.start), self.outline.frame.nodes(step, position)
        low, high = np.searchsorted(keys, [base, base + self._index])
        if low == high:
            self._index, play = 0, self.outline.uniform_play(np.array([node]))[0]
        else:
            chosen = high - 1 - np.count_nonzero(np.cumprod(self.visits.keep[order[low:high]][::-1]) > rng.random())
            self._index, play = int(keys[chosen] - base), self.visits.play[order[chosen]]
        self._next_step = step + 1
        return self.outline.draw_actions(node, play, rng)

    def to_table(self) -> NoReturn:
        raise DrmgError("V-learning's policy is not Markov, so no policy table can hold it; use drmg.save")

    @cached_property
    def _sorted(self) -> tuple[Ints, Ints]:
        """The entries by state, step and batch, and their keys in that order."""
        sizes = np.diff(self.visits.first)
        batch, step = np.divmod(np.repeat(np.arange(len(sizes)), sizes), self.horizon)
        keys = (self.visits.state * self.horizon + step) * len(self.start) + batch
        order = np.argsort(keys)
        return order, keys[order]

    def __repr__(self) -> str:
        return f"<ReplayPolicy for {len(self.agents)} agents: {len(self.start) - 1:,} batches, horizon {self.horizon}>"
