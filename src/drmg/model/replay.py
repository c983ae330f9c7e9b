"""V-learning's output: a policy that replays what the agents played while they learned. It is not Markov."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, NoReturn

import numpy as np

from drmg.kernels.arrays import Floats, Ints
from drmg.model.errors import DrmgError
from drmg.model.labels import Label
from drmg.model.layout import Layout
from drmg.model.mixture import mixed_play
from drmg.model.policy import JointAction, Policy

NOT_MARKOV = "V-learning's policy is not Markov, so it can only act step by step, and be evaluated from the start"


class Visits(NamedTuple):
    """One entry for each batch of episodes, step, and state that the batch acted in, in that order."""

    first: Ints  # (batches * horizon + 1,): where the entries of each batch and step start
    state: Ints  # (entries,)
    keep: Floats  # (entries,): the weight left to the earlier entries of the same step and state
    play: Floats  # (entries, agents, most options), over each agent's legal actions


@dataclass(eq=False, repr=False)
class ReplayPolicy(Policy):
    """The agents share an *index*, a batch's number, which they first draw from `start`.

    At each step they draw one of the batches before the index that acted in this step and state, play as they did
    then, and make it the index. If there is none, they play uniformly for the rest of the episode.

    Step 0 begins an episode, and `act` must then be called for the other steps in order. The policy remembers the
    index, so give each episode that runs at the same time its own `copy.copy`.
    """

    layout: Layout
    visits: Visits
    start: Floats  # (batches + 1,)
    _next_step: int = field(default=0, init=False)
    _index: int = field(default=0, init=False)

    @property
    def horizon(self) -> int:  # type: ignore[override]
        return self.layout.horizon

    @property
    def agents(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.layout.agents

    def play_at(self, step: int, state: Label) -> dict[JointAction, float]:
        """After step 0, it is the play given the episode so far."""
        position = self.layout.position_to_act(step, state)
        node = self.layout.nodes(step, position)
        self._check_order(step)
        indices = self.start if step == 0 else np.arange(len(self.start)) == self._index
        entries, batches = self._entries(step, position, len(self.start))
        # The weight of the indices that have just this many of the entries before them.
        arriving = np.bincount(np.searchsorted(batches, np.arange(len(self.start))), indices, len(entries) + 1)
        weights = np.zeros(len(entries) + 1)
        left = 0.0
        for place in range(len(entries), 0, -1):
            left += arriving[place]
            weights[place] = left * (1 - self.visits.keep[entries[place - 1]])
            left -= weights[place]
        weights[0] = left + arriving[0]
        play = np.concatenate([self.layout.uniform_play(np.array([node])), self.visits.play[entries]])
        return mixed_play(self.layout, node, weights, play)

    def _draw(self, step: int, state: Label, rng: np.random.Generator | int | None) -> JointAction:
        position = self.layout.position_to_act(step, state)
        node = self.layout.nodes(step, position)
        rng = np.random.default_rng(rng)
        self._check_order(step)
        if step == 0:
            self._index = int(rng.choice(len(self.start), p=self.start))
        entries, batches = self._entries(step, position, self._index)
        if len(entries):
            chosen = -1 - np.count_nonzero(np.cumprod(self.visits.keep[entries][::-1]) > rng.random())
            self._index = int(batches[chosen])
            play = self.visits.play[entries[chosen]]
        else:
            self._index = 0
            play = self.layout.uniform_play(np.array([node]))[0]
        self._next_step = step + 1
        return self.layout.draw_actions(node, play, rng)

    def on(self, layout: Layout, *, quietly: bool = False) -> NoReturn:
        raise DrmgError(NOT_MARKOV)

    def to_policy(self) -> NoReturn:
        raise DrmgError("V-learning's policy is not Markov, so no policy table can hold it; use drmg.save")

    def _check_order(self, step: int) -> None:
        if step not in (0, self._next_step):
            raise DrmgError(f"this policy remembers its episode, so step {step} must come right after step {step - 1}")

    def _entries(self, step: int, position: int, index: int) -> tuple[Ints, Ints]:
        """The entries of a step and state from the batches before `index`, and those batches."""
        order, keys = self._sorted
        base = (position * self.horizon + step) * len(self.start)
        low, high = np.searchsorted(keys, [base, base + index])
        return order[low:high], keys[low:high] - base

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
