"""Choosing a policy that is safe from a log's errors. Nothing here proves anything."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from drmg.certificate.confidence import ANY_DISTRIBUTION
from drmg.certificate.empirical_game import DEVIATING, OBEYING, EmpiricalGame
from drmg.kernels.arrays import Floats
from drmg.model.policy import TabularPolicy
from drmg.planning.backward import FOLLOW
from drmg.planning.bellman import new_decision
from drmg.planning.confidence_sets import LOW, ConfidenceSets
from drmg.planning.tabular import full_pass
from drmg.planning.valuation import BONUS_TERMS, LOWER, PER_DEVIATION, PER_SURPRISE, WITHIN_SETS

# N visits can easily miss a disaster whose chance is 1 / N, so one lucky visit counts for nothing.
_SURPRISE = 1.0
# To choose a policy, though never to certify it, a row with this many repeats is taken to hide no outcome.
_WELL_KNOWN = 30
# Among rows that look equally bad, this share of the range of returns favours those with more visits.
_TIE_BREAK = 1e-6


def likely_errors(empirical: EmpiricalGame, margin: float) -> ConfidenceSets:
    """For N visits and B outcomes, sets of radius (B / 2 + margin) / (N − B). They prove nothing."""
    rows = empirical.counts.rows(empirical.layout.row_count)
    outcomes = rows.stop - rows.start
    region = sets_of_size(empirical, outcomes / 2 + margin)
    if len(empirical.counts.tally.squares):
        region = region._replace(seen_reward=_likely_rewards(empirical))
    return region._replace(complete=np.maximum(region.complete, empirical.visits - outcomes >= _WELL_KNOWN))


def _likely_rewards(empirical: EmpiricalGame) -> Floats:
    """Each outcome's mean reward, give or take the standard error of its row's.

    The proved intervals span the whole range for any outcome that is seldom seen, and would drown the means.
    """
    tally = empirical.counts.tally
    row, position = empirical.counts.outcomes(empirical.layout.row_count)
    repeats = max(empirical.counts.samples - len(row), 1)
    error = np.zeros(tally.rows.reward.shape)
    error[position] = np.sqrt(tally.squares[position].sum(axis=0) / repeats / empirical.visits[row, None])
    return np.array([tally.rows.reward - error, tally.rows.reward + error])


def sets_of_size(empirical: EmpiricalGame, allowance: Floats | float) -> ConfidenceSets:
    """KL sets whose radius is `allowance` over the number of visits that repeated an outcome."""
    rows = empirical.counts.rows(empirical.layout.row_count)
    repeats = empirical.visits - (rows.stop - rows.start)
    slack = np.where(repeats > 0, allowance / np.maximum(repeats, 1), np.inf)
    return empirical.sets._replace(slack=np.minimum(slack, ANY_DISTRIBUTION))


def less_luck(empirical: EmpiricalGame, errors: float) -> TabularPolicy:
    """An equilibrium of the estimated game, less some standard errors and a disaster that visits may have missed."""
    valuation, decision = empirical.guessing(LOWER)
    bonus = np.zeros((len(empirical.layout.agents), BONUS_TERMS))
    bonus[:, PER_DEVIATION] = errors
    bonus[:, PER_SURPRISE] = _SURPRISE
    valuation = valuation._replace(bonus=bonus, sets=favouring_visits(empirical, empirical.sets))
    return TabularPolicy(empirical.layout, full_pass(empirical.layout, valuation, decision).support)


def _candidates(empirical: EmpiricalGame, sets: ConfidenceSets) -> Iterator[TabularPolicy]:
    """Equilibria of the estimated game less a margin for luck, and of the worst game that the sets allow."""
    layout = empirical.layout
    yield less_luck(empirical, errors=1.0)
    yield less_luck(empirical, errors=0.0)
    sets = favouring_visits(empirical, sets)
    valuation = empirical.valuation(method=WITHIN_SETS, sides=[LOWER], sets=sets)
    yield TabularPolicy(layout, full_pass(layout, valuation, new_decision(empirical.notion, [FOLLOW], 0)).support)


def favouring_visits(empirical: EmpiricalGame, sets: ConfidenceSets) -> ConfidenceSets:
    """Sets under which a row never tried is strictly worse than the worst that was."""
    unseen = sets.unseen_reward.copy()
    unseen[LOW] -= _TIE_BREAK * (empirical.problem.return_range or 1.0) / (1 + empirical.visits)
    return sets._replace(unseen_reward=unseen)


def safest(empirical: EmpiricalGame, sets: ConfidenceSets) -> TabularPolicy:
    """The first candidate with the least (best deviation at most) − (value at least).

    The certificate's own gap would not do: playing an untried action rules out gaining by a switch to it.
    """
    # Nothing is being proved, so moved mass earns what it likely does, and not the least that it might.
    empirical = replace(empirical, problem=replace(empirical.problem, moved_rewards=empirical.guessed_moved_rewards))

    def width(policy: TabularPolicy) -> float:
        values = (empirical.start @ empirical.bounds(policy, sets).plan.values[0]).reshape(3, -1)
        return round(float((values[DEVIATING] - values[OBEYING]).max()) / (empirical.problem.return_range or 1.0), 9)

    return min(_candidates(empirical, sets), key=width)
