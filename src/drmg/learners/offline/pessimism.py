"""Choosing a policy that is safe from a log's errors. Nothing here proves anything."""

from collections.abc import Iterator

import numpy as np

from drmg.estimation.confidence import ANY_DISTRIBUTION
from drmg.estimation.evidence import LOW, Evidence
from drmg.kernels.arrays import Floats
from drmg.model.policy import Policy
from drmg.planning.backward import FOLLOW
from drmg.planning.knowledge import DEVIATING, OBEYING, Knowledge
from drmg.planning.passes import full_pass, new_decision
from drmg.planning.valuation import BONUS_TERMS, LOWER, PER_DEVIATION, PER_SURPRISE, WITHIN_SETS

# N visits can easily miss a disaster whose chance is 1 / N, so one lucky visit counts for nothing.
_SURPRISE = 1.0
# To choose a policy, though never to certify it, a row with this many repeats is taken to hide no outcome.
_WELL_KNOWN = 30
# Among rows that look equally bad, this share of the range of returns favours those with more visits.
_TIE_BREAK = 1e-6


def likely_errors(knowledge: Knowledge, margin: float) -> Evidence:
    """For N visits and B outcomes, sets of radius (B / 2 + margin) / (N − B). They prove nothing."""
    rows = knowledge.counts.rows(knowledge.layout.row_count)
    outcomes = rows.stop - rows.start
    region = sets_of_size(knowledge, outcomes / 2 + margin)
    if len(knowledge.counts.tally.squares):
        region = region._replace(seen_reward=_likely_rewards(knowledge))
    return region._replace(complete=np.maximum(region.complete, knowledge.visits - outcomes >= _WELL_KNOWN))


def _likely_rewards(knowledge: Knowledge) -> Floats:
    """Each outcome's mean reward, give or take the standard error of its row's.

    The proved intervals span the whole range for any outcome that is seldom seen, and would drown the means.
    """
    tally = knowledge.counts.tally
    row, position = knowledge.counts.outcomes(knowledge.layout.row_count)
    repeats = max(knowledge.counts.samples - len(row), 1)
    error = np.zeros(tally.rows.reward.shape)
    error[position] = np.sqrt(tally.squares[position].sum(axis=0) / repeats / knowledge.visits[row, None])
    return np.array([tally.rows.reward - error, tally.rows.reward + error])


def sets_of_size(knowledge: Knowledge, allowance: Floats | float) -> Evidence:
    """KL sets whose radius is `allowance` over the number of visits that repeated an outcome."""
    rows = knowledge.counts.rows(knowledge.layout.row_count)
    repeats = knowledge.visits - (rows.stop - rows.start)
    slack = np.where(repeats > 0, allowance / np.maximum(repeats, 1), np.inf)
    return knowledge.evidence._replace(slack=np.minimum(slack, ANY_DISTRIBUTION))


def less_luck(knowledge: Knowledge, errors: float) -> Policy:
    """An equilibrium of the estimated game, less some standard errors and a disaster that visits may have missed."""
    valuation, decision = knowledge.guessing(LOWER)
    bonus = np.zeros((len(knowledge.layout.agents), BONUS_TERMS))
    bonus[:, PER_DEVIATION] = errors
    bonus[:, PER_SURPRISE] = _SURPRISE
    valuation = valuation._replace(bonus=bonus, evidence=favouring_visits(knowledge, knowledge.evidence))
    return Policy(knowledge.layout, full_pass(knowledge.layout, valuation, decision).support)


def _candidates(knowledge: Knowledge, evidence: Evidence) -> Iterator[Policy]:
    """Equilibria of the estimated game less a margin for luck, and of the worst game that the evidence allows."""
    layout = knowledge.layout
    yield less_luck(knowledge, errors=1.0)
    yield less_luck(knowledge, errors=0.0)
    evidence = favouring_visits(knowledge, evidence)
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
