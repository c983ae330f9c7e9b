"""A policy that holds a few weights, and finds its play in any state when asked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from drmg.equilibria.one_stage import solve_stage
from drmg.equilibria.stage import NOTIONS
from drmg.kernels.arrays import Floats, floats, starts_of
from drmg.model.dense import numeric_array
from drmg.model.environment import Environment
from drmg.model.errors import DrmgError, UnknownStateError, one_of, step_to_act
from drmg.model.labels import Label
from drmg.model.layout import Layout
from drmg.model.linear_game import LinearGame, draw, rules_of
from drmg.model.linear_rules import LinearRules
from drmg.model.policy import Policy, shared_draws
from drmg.model.rows import Rows
from drmg.model.support import Support
from drmg.planning.backward import FOLLOW, Decision
from drmg.planning.passes import full_pass, new_decision, new_valuation, notion_of
from drmg.uncertainty.contamination import Contamination

if TYPE_CHECKING:
    import pandas as pd


class StageGames:
    """Decides many states at once from their payoffs (rows, agents), as a backward pass of one step."""

    def __init__(self, rules: LinearRules, terminal: np.ndarray, equilibrium: str) -> None:
        self._layout = rules.layout_of(range(len(terminal)), terminal, 1)
        self.notion, rows = notion_of(equilibrium, self._layout), self._layout.row_count
        self._outcomes = np.arange(rows), np.arange(1, rows + 1), np.zeros(rows, np.int32), np.ones(rows)

    def solve(self, payoffs: Floats) -> tuple[Floats, Support]:
        """Each state's values (states, agents) at its equilibrium, and that play."""
        return self._pass(payoffs, new_decision(self.notion, [FOLLOW], solved_track=0), None)

    def judge(self, payoffs: Floats, rule: int, policy: Policy, step: int) -> Floats:
        """(states, agents): the values of following, or deviating from, one step of a policy."""
        support = policy.support
        played = support._replace(first=support.first[step : step + 1], size=support.size[step : step + 1])
        return self._pass(payoffs, new_decision(self.notion, [rule]), Policy(self._layout, played))[0]

    def _pass(self, payoffs: Floats, decision: Decision, policy: Policy | None) -> tuple[Floats, Support]:
        valuation = new_valuation(self._layout, Rows(*self._outcomes, payoffs, True), Contamination(0), 0.0)
        plan = full_pass(self._layout, valuation, decision, policy)
        return plan.values[0], plan.support


def policy_from_steps(layout: Layout, steps: Sequence[Support]) -> Policy:
    first, size, choice, probability = (np.concatenate(parts) for parts in zip(*steps, strict=True))
    first += starts_of([len(step.choice) for step in steps])[:-1, None]
    return Policy(layout, Support(first, size, choice, probability))


def payoffs_of(features: Floats, rewards: Floats, weights: Floats) -> Floats:
    """(rows, agents): r + φ·w."""
    return np.asarray(rewards.reshape(-1, weights.shape[1]) + features.reshape(-1, len(weights)) @ weights)


@dataclass(frozen=True, eq=False, repr=False)
class LinearPolicy:
    """At each step and state, it plays the equilibrium of the payoffs rᵢ(s, a) + φ(s, a)·weights[step, :, i]."""

    rules: LinearRules
    weights: Floats  # (horizon, d, agents): the discounted worst-case value of each factor
    equilibrium: str

    @classmethod
    def for_game(cls, game: LinearGame | Environment, weights: ArrayLike, equilibrium: str = "cce") -> LinearPolicy:
        """The policy that had these weights, with the features and rewards of a linear game or environment."""
        rules, given = rules_of(game), floats(numeric_array("weights", weights))
        horizon, agents = rules.stage.horizon, len(rules.stage.agents)
        if given.ndim != 3 or given.shape[::2] != (horizon, agents) or not np.isfinite(given).all():
            raise DrmgError(f"weights must be finite and have shape ({horizon}, d, {agents}), not {given.shape}")
        return cls(rules, given, one_of("equilibrium", equilibrium, NOTIONS))

    @property
    def horizon(self) -> int:
        return self.rules.stage.horizon

    @property
    def agents(self) -> tuple[str, ...]:
        return self.rules.stage.agents

    def lottery(self, step: int, features: Floats, rewards: Floats) -> Floats:
        """(joint actions,): the play in a state with these features and rewards."""
        shape = (len(self.agents), *map(len, self.rules.stage.actions))
        return solve_stage(payoffs_of(features, rewards, self.weights[step]).T.reshape(shape), self.equilibrium).ravel()

    def distribution(self, step: int, state: Label) -> dict[tuple[Label, ...], float]:
        """The probability of each joint action that the policy may play."""
        step = step_to_act(step, self.horizon)
        if any(state == ending for ending in self.rules.terminal):
            raise UnknownStateError(f"state {state!r} is terminal, so there is no action to take")
        chances = self.lottery(step, *self.rules.describe([state], self.weights.shape[1]))
        return {joint: p for joint, p in zip(self.rules.joint_actions, chances.tolist(), strict=True) if p > 0}

    def act(self, step: int, state: Label, rng: np.random.Generator | int | None = None) -> tuple[Label, ...]:
        """Draw a joint action: one label an agent. `rng` is a generator or a seed."""
        played = self.distribution(step, state)
        return list(played)[draw(np.cumsum(list(played.values())), np.random.default_rng(rng))]

    def act_as(self, agent: int | str, step: int, state: Label, *, seed: int, episode: int) -> Label:
        """One agent's part of a joint draw. Agents that pass the same `seed` and `episode` stay correlated."""
        return self.act(step, state, shared_draws(seed, episode, step))[self.rules.stage.agent_position(agent)]

    def on(self, layout: Layout) -> Policy:
        """The play in every state of a layout, as an ordinary policy."""
        rules = self.rules
        if rules.states is not None and layout is rules.layout:
            own, described = layout, rules.table
        else:
            own = rules.layout_of(layout.states, layout.terminal, self.horizon)
            playing = [layout.states[position] for position in np.flatnonzero(~layout.terminal).tolist()]
            described = rules.describe(playing, self.weights.shape[1])
        games = StageGames(rules, own.terminal, self.equilibrium)
        steps = [games.solve(payoffs_of(*described, weights))[1] for weights in self.weights]
        return policy_from_steps(own, steps).on(layout)

    def to_table(self) -> pd.DataFrame:
        """The play in every state, for a game whose states are listed."""
        return self.on(self.rules.layout).to_table()

    def __repr__(self) -> str:
        return f"<LinearPolicy for {', '.join(self.agents)}: {self.weights.shape[1]} features, horizon {self.horizon}>"
