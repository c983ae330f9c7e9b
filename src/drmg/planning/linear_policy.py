"""A policy that holds a few weights, and finds its play in any state when asked."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from drmg.equilibria.one_stage import solve_stage
from drmg.equilibria.stage import NOTIONS
from drmg.kernels.arrays import Floats, floats
from drmg.model.dense import numeric_array
from drmg.model.environment import Environment
from drmg.model.errors import DrmgError, UnknownStateError, one_of
from drmg.model.labels import Label
from drmg.model.layout import Layout
from drmg.model.linear_game import LinearGame, rules_of
from drmg.model.linear_rules import LinearRules
from drmg.model.policy import JointAction, Policy, TabularPolicy
from drmg.planning.backward import FOLLOW
from drmg.planning.bellman import backward_induction, new_decision, notion_of
from drmg.planning.linear import FeatureOperator
from drmg.planning.valuation import NextValues


@dataclass(frozen=True, eq=False, repr=False)
class LinearPolicy(Policy):
    """At each step and state, it plays the equilibrium of the payoffs rᵢ(s, a) + φ(s, a)·weights[step, :, i]."""

    rules: LinearRules
    weights: Floats  # (horizon, d, agents): the discounted worst-case value of each factor
    equilibrium: str

    @classmethod
    def for_game(cls, game: LinearGame | Environment, weights: ArrayLike, equilibrium: str = "cce") -> LinearPolicy:
        """The policy that had these weights, with the features and rewards of a linear game or environment."""
        rules = rules_of(game)
        given = floats(numeric_array("weights", weights))
        horizon = rules.stage.horizon
        agents = len(rules.stage.agents)
        if given.ndim != 3 or given.shape[::2] != (horizon, agents) or not np.isfinite(given).all():
            raise DrmgError(f"weights must be finite and have shape ({horizon}, d, {agents}), not {given.shape}")
        return cls(rules, given, one_of("equilibrium", equilibrium, NOTIONS))

    @property
    def horizon(self) -> int:  # type: ignore[override]
        return self.rules.stage.horizon

    @property
    def agents(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.rules.stage.agents

    def lottery(self, step: int, features: Floats, rewards: Floats) -> Floats:
        """(joint actions,): the play in a state with these features and rewards."""
        shape = (len(self.agents), *map(len, self.rules.stage.actions))
        weights = self.weights[step]
        payoffs = rewards.reshape(-1, weights.shape[1]) + features.reshape(-1, len(weights)) @ weights
        return solve_stage(payoffs.T.reshape(shape), self.equilibrium).ravel()

    def play_at(self, step: int, state: Label) -> dict[JointAction, float]:
        if any(state == ending for ending in self.rules.terminal):
            raise UnknownStateError(f"state {state!r} is terminal, so there is no action to take")
        chances = self.lottery(step, *self.rules.describe([state], self.weights.shape[1]))
        return {joint: p for joint, p in zip(self.rules.joint_actions, chances.tolist(), strict=True) if p > 0}

    def on(self, layout: Layout, *, quietly: bool = False) -> TabularPolicy:
        rules = self.rules
        if rules.states is not None and layout is rules.layout:
            own = layout
            described = rules.table
        else:
            own = rules.layout_of(layout.states, layout.terminal, self.horizon)
            playing = [layout.states[position] for position in np.flatnonzero(~layout.terminal).tolist()]
            described = rules.describe(playing, self.weights.shape[1])
        plan = backward_induction(_FixedWeights(self, own, *described))
        return TabularPolicy(own, plan.support).on(layout)

    def to_policy(self) -> TabularPolicy:
        """The play in every state, for a game whose states are listed."""
        return self.on(self.rules.layout)

    def __repr__(self) -> str:
        return f"<LinearPolicy for {', '.join(self.agents)}: {self.weights.shape[1]} features, horizon {self.horizon}>"


class _FixedWeights(FeatureOperator):
    def __init__(self, policy: LinearPolicy, layout: Layout, features: Floats, rewards: Floats) -> None:
        super().__init__(layout, features, rewards, new_decision(notion_of(policy.equilibrium, layout), [FOLLOW], 0))
        self._weights = policy.weights

    def weights(self, next_values: NextValues) -> Floats:
        return self._weights[next_values.step : next_values.step + 1]
