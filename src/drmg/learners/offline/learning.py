"""`drmg.learn_offline`: a policy and its certificate from a log alone."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from drmg.estimation.confidence import ANY_DISTRIBUTION
from drmg.estimation.evidence import LOW, Evidence
from drmg.estimation.facts import Facts
from drmg.kernels.arrays import Floats
from drmg.learners.catalogue import find_algorithm
from drmg.learners.history import proved_figures
from drmg.learners.offline.logged import Logged, Table, as_frame, shares_counts, study
from drmg.learners.run import Run
from drmg.model.columns import naming_source
from drmg.model.log_layout import layout_of, menus_of
from drmg.model.log_table import log_from_table
from drmg.model.policy import Policy
from drmg.planning.backward import FOLLOW
from drmg.planning.certificate import certificate_for
from drmg.planning.knowledge import DEVIATING, OBEYING, Knowledge, certifiable
from drmg.planning.passes import full_pass, new_decision
from drmg.planning.valuation import BONUS_TERMS, LOWER, PER_DEVIATION, PER_SURPRISE, WITHIN_SETS
from drmg.uncertainty.ball import Ball

# N visits can easily miss a disaster whose chance is 1 / N, so one lucky visit counts for nothing.
_SURPRISE = 1.0
# To choose a policy, though never to certify it, a row with this many repeats is taken to hide no outcome.
_WELL_KNOWN = 30
# Among rows that look equally bad, this share of the range of returns favours those with more visits.
_TIE_BREAK = 1e-6


def learn_offline(
    log: Table,
    ball: Ball,
    *,
    horizon: int,
    reward_range: Any,
    actions: Any = None,
    algorithm: str = "certified",
    equilibrium: str = "cce",
    discount: float = 1.0,
    confidence: float = 0.95,
    min_probability: float | None = None,
    states: int | None = None,
    fixed_rewards: bool = False,
    noisy_rewards: bool = False,
    stationary: bool | None = True,
    **settings: Any,
) -> Run:
    """Learn a robust equilibrium from a log of past play, given as a DataFrame or a path.

    reward_range: (lowest, highest) that any step could pay, or one such pair an agent.
    actions: each agent's legal actions, by name or in order: a list, or a mapping from states to lists.
        Without it, the certificate covers only deviations to logged actions.
    algorithm: "certified", "p2m2po" or "rtz-vi-lcb". Each gets a certificate, which holds for any policy.
    stationary: whether steps share counts. The log is tested against that, and against a state that is not Markov.
    min_probability, states, fixed_rewards, noisy_rewards: facts that you can declare, as in `drmg.learn`.
    """
    chosen = find_algorithm(algorithm, "offline", certifiable(ball))
    chosen.check_options(settings)
    facts, frame = Facts(confidence, min_probability, states, fixed_rewards, noisy_rewards), as_frame(log)
    with naming_source(frame):
        steps = log_from_table(frame, horizon)
        layout = layout_of(steps, menus_of(steps, actions), stationary=shares_counts(stationary))
        logged = study(
            steps, layout, ball, equilibrium, facts, reward_range, discount, actions_declared=actions is not None
        )
        knowledge = logged.knowledge
        policy = knowledge.to_hand_over(chosen.load()(logged, **settings))
        certificate = certificate_for(knowledge, knowledge.filled_in(policy))
    spent = {"episodes": steps.episodes, "samples": len(steps.step)}
    figures = proved_figures(layout.agents, certificate.gap, certificate.values)
    ranges = np.asarray(reward_range, float).tolist()
    given = {"horizon": steps.horizon, "reward_range": ranges, "discount": discount, "stationary": stationary}
    return Run(
        policy,
        certificate,
        pd.DataFrame([spent | figures]),
        steps.episodes,
        len(steps.step),
        chosen.name,
        ball,
        certificate.equilibrium,
        "budget",
        given | vars(facts) | settings,
    )


def certified(logged: Logged) -> Policy:
    """The safest of some pessimistic equilibria.

    They are compared within errors of the likely size. The certificate's own sets are many times wider, and would
    favour the best-known play over the best until the log was vast.
    """
    return safest(logged.knowledge, likely_errors(logged.knowledge, margin=1.0))


def likely_errors(knowledge: Knowledge, margin: float) -> Evidence:
    """For N visits and B outcomes, sets of radius (B / 2 + margin) / (N − B). They prove nothing."""
    rows = knowledge.counts.rows(knowledge.layout.row_count)
    outcomes = rows.stop - rows.start
    region = sets_of_size(knowledge, outcomes / 2 + margin)
    return region._replace(complete=np.maximum(region.complete, knowledge.visits - outcomes >= _WELL_KNOWN))


def sets_of_size(knowledge: Knowledge, allowance: Floats | float) -> Evidence:
    """KL sets whose radius is `allowance` over the number of visits that repeated an outcome."""
    rows = knowledge.counts.rows(knowledge.layout.row_count)
    repeats = knowledge.visits - (rows.stop - rows.start)
    slack = np.where(repeats > 0, allowance / np.maximum(repeats, 1), np.inf)
    return knowledge.evidence._replace(slack=np.minimum(slack, ANY_DISTRIBUTION))


def _candidates(knowledge: Knowledge, evidence: Evidence) -> Iterator[Policy]:
    """Equilibria of the estimated game less a margin for luck, and of the worst game that the evidence allows."""
    layout, evidence = knowledge.layout, favouring_visits(knowledge, evidence)
    valuation, decision = knowledge.guessing(LOWER)
    for errors in (1.0, 0.0):
        bonus = np.zeros((len(layout.agents), BONUS_TERMS))
        bonus[:, PER_DEVIATION], bonus[:, PER_SURPRISE] = errors, _SURPRISE
        yield Policy(layout, full_pass(layout, valuation._replace(bonus=bonus, evidence=evidence), decision).support)
    valuation = knowledge.valuation(method=WITHIN_SETS, sides=[LOWER], evidence=evidence)
    yield Policy(layout, full_pass(layout, valuation, new_decision(knowledge.notion, [FOLLOW], 0)).support)


def favouring_visits(knowledge: Knowledge, evidence: Evidence) -> Evidence:
    """Evidence under which a row never tried is strictly worse than the worst that was."""
    unseen = evidence.unseen_reward.copy()
    unseen[LOW] -= _TIE_BREAK * (knowledge.briefing.return_range or 1.0) / (1 + knowledge.visits)
    return evidence._replace(unseen_reward=unseen)


def safest(knowledge: Knowledge, evidence: Evidence) -> Policy:
    """The first candidate with the least (best deviation at most) − (value at least).

    The certificate's own gap would not do: playing an untried action rules out gaining by a switch to it.
    """

    def width(policy: Policy) -> float:
        values = (knowledge.start @ knowledge.bounds(policy, evidence).plan.values[0]).reshape(3, -1)
        return round(float((values[DEVIATING] - values[OBEYING]).max()) / (knowledge.briefing.return_range or 1.0), 9)

    return min(_candidates(knowledge, evidence), key=width)
