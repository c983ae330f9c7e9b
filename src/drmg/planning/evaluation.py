"""Exact robust values, gains and gap of a policy in a known game."""

from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from drmg.equilibria.stage import CE, NASH
from drmg.kernels.arrays import Floats, runs
from drmg.model.errors import DrmgError
from drmg.model.game import MarkovGame
from drmg.model.labels import Label
from drmg.model.layout import Layout
from drmg.model.linear_game import LinearGame
from drmg.model.mixture import MixturePolicy
from drmg.model.policy import Policy
from drmg.model.replay import ReplayPolicy
from drmg.planning.backward import DEVIATE, FOLLOW, Plan
from drmg.planning.linear import linear_values
from drmg.planning.linear_policy import LinearPolicy
from drmg.planning.passes import full_pass, game_valuation, new_decision, notion_of
from drmg.planning.replayed import replayed_values
from drmg.planning.responses import best_response
from drmg.planning.solution import known_game, values_at
from drmg.planning.valuation import MIDDLE
from drmg.planning.worst_model import worst_model
from drmg.uncertainty.ball import Ball
from drmg.uncertainty.fictitious_tv import FictitiousTV

# The tracks of an evaluation.
RULES = (FOLLOW, DEVIATE)
AnyPolicy = Policy | LinearPolicy | MixturePolicy | ReplayPolicy
_NOT_MARKOV = "V-learning's policy is not Markov, so it can only act step by step, and be evaluated from the start"


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """What a policy is worth in each agent's worst case, and what each agent could gain by deviating."""

    values: Floats  # (agents,), from the start
    gains: Floats  # (agents,): the best deviation's value less `values`; under CCE it can be negative
    game: MarkovGame
    ball: Ball
    equilibrium: str
    _markov: tuple[Policy, Plan] | None

    @property
    def policy(self) -> Policy:
        return self._policy_and_plan()[0]

    @property
    def _plan(self) -> Plan:
        return self._policy_and_plan()[1]

    def _policy_and_plan(self) -> tuple[Policy, Plan]:
        if self._markov is None:
            raise DrmgError(_NOT_MARKOV)
        return self._markov

    @property
    def gap(self) -> float:
        return max(0.0, float(self.gains.max()))

    @property
    def state_values(self) -> Floats:
        """(horizon + 1, states, agents)."""
        return self._plan.values[..., : len(self.values)]

    def values_at(self, step: int, state: Label) -> Floats:
        return values_at(self.game.layout, self._plan.values, step, state)[: len(self.values)]

    def best_response(self, agent: int | str) -> Policy:
        """The joint policy once `agent` takes its best deviation. It is worth `values + gains` to that agent."""
        layout = known_game(self.game).layout
        valuation = game_valuation(self.game, self.ball, sources=[1])
        notion = notion_of(self.equilibrium, layout)
        return best_response(self.policy, valuation, self._plan, notion, layout.agent_position(agent))

    def worst_model(self, agent: int | str) -> MarkovGame:
        """The dynamics within the ball that hurt `agent` most: playing the policy there earns it `values[agent]`."""
        return worst_model(known_game(self.game), self.ball, self._plan, self.game.layout.agent_position(agent))

    def __repr__(self) -> str:
        values = np.round(self.values, 6).tolist()
        return f"<Evaluation: {self.equilibrium.upper()} gap {self.gap:.6g} under {self.ball!r}, values {values}>"


def evaluate(
    game: MarkovGame | LinearGame, policy: AnyPolicy | ArrayLike, ball: Ball, equilibrium: str = "cce"
) -> Evaluation:
    """Judge a policy, or an (H, S, A1..Am) array of joint probabilities, exactly.

    Under "nash" and "cce" an agent deviates without seeing what it was told to play, and under "ce" after seeing
    it. A Nash policy must be a product of the agents' own.

    V-learning's policy is judged in the game whose state also holds that policy's index.
    """
    if isinstance(game, LinearGame):
        return _evaluate_linear(game, policy, ball, equilibrium)
    layout = known_game(game).layout
    notion = notion_of(equilibrium, layout)
    if isinstance(policy, ReplayPolicy):
        if notion == NASH:
            raise DrmgError("V-learning's policy correlates the agents; judge it as 'cce' or 'ce'")
        values, deviations = replayed_values(game, policy, ball, swaps=notion == CE)
        return Evaluation(values, deviations - values, game, ball, equilibrium.lower(), None)
    played = policy_for(layout, policy, notion)
    if isinstance(ball, FictitiousTV):
        from drmg.planning.fictitious import fictitious_plan  # SciPy is slow to import

        if notion == CE:
            raise DrmgError(f"{ball!r} defines no gap for equilibrium 'ce'; it takes 'cce' or 'nash'")
        plan = fictitious_plan(game, played, ball)
    else:
        valuation = game_valuation(game, ball, sides=[MIDDLE, MIDDLE])
        plan = full_pass(layout, valuation, new_decision(notion, RULES), played)
    values, deviations = (game.initial @ plan.values[0]).reshape(2, -1)
    return Evaluation(values, deviations - values, game, ball, equilibrium.lower(), (played, plan))


def _evaluate_linear(game: LinearGame, policy: AnyPolicy | ArrayLike, ball: Ball, equilibrium: str) -> Evaluation:
    played = policy_for(game.layout, policy, notion_of(equilibrium, game.layout))
    plan = Plan(linear_values(game, played, ball, equilibrium), np.zeros(0), played.support, np.zeros(0, np.int64))
    values, deviations = (game.initial @ plan.values[0]).reshape(2, -1)
    return Evaluation(values, deviations - values, cast(MarkovGame, game), ball, equilibrium.lower(), (played, plan))


def policy_for(layout: Layout, policy: AnyPolicy | ArrayLike, notion: int) -> Policy:
    """A user's policy or joint array, in the layout's numbering and fit for the notion."""
    if isinstance(policy, ReplayPolicy):
        raise DrmgError(_NOT_MARKOV)
    played = policy.on(layout) if isinstance(policy, AnyPolicy) else Policy.from_joint(layout, policy)
    if notion == NASH:
        _refuse_correlation(played)
    return played


def _refuse_correlation(policy: Policy) -> None:
    layout, support, stages = policy.layout, policy.support, policy.layout.stages
    step, state = np.nonzero(support.size > 1)
    sizes = support.size[step, state]
    entries, lottery = runs(support.first[step, state], sizes), np.repeat(np.arange(len(sizes)), sizes)
    columns = stages.table_start[stages.shape_of[layout.nodes(step, state)]][lottery] + support.choice[entries]
    joint, product = support.probability[entries], np.ones(len(entries))
    for actions, own in zip(stages.table.action, layout.actions, strict=True):
        _, group = np.unique(lottery * len(own) + actions[columns], return_inverse=True)
        product *= np.bincount(group, joint)[group]
    distance = np.bincount(lottery, np.maximum(joint - product, 0.0))
    for found in np.flatnonzero(distance > 1e-6)[:1]:
        raise DrmgError(
            f"the policy correlates the agents in state {layout.states[state[found]]!r} at step {step[found]}, "
            "so it cannot be a Nash equilibrium; judge it as 'cce' or 'ce'"
        )
