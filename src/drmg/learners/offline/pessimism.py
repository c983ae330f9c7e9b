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
