"""Test that an outcome depends on its row alone: not on the step, nor on what came before.

For each row, a predictor that also sees a context bets against the best distribution that ignores it. If the
context does not matter, the winnings are at most a supermartingale, however actions were chosen. So all looks
at a growing log together raise a false alarm with probability below FALSE_ALARM. docs/logs.md has the details.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from drmg.estimation.counts import Counts
from drmg.kernels.arrays import Flags, Floats, Indices, Ints, floats, indices, ints, starts_of
from drmg.kernels.compiling import kernel
from drmg.model import limits
from drmg.model.coded import distinct
from drmg.model.environment import Briefing
from drmg.model.errors import ContradictionError
from drmg.model.layout import Layout
from drmg.model.rows import Rows, same_rewards

FALSE_ALARM = 1e-6
# What no test of a log can show.
FAIR_LOG = "Whoever chose the logged actions knew nothing beyond the log, and no step was left out for its result."
# Guesses at the share of rows that break the assumption, from most of them to one in a million.
_SHARES = 0.5 * 0.1 ** np.arange(7)
# Steps are also split into early and late, at up to this many places.
_SPLITS = 5
_BY_STEP = (
    "the step, though steps share counts. Pass stationary=False, or add what is missing to the state "
    "(and set terminated only where the state ends the episode, not where time runs out)"
)
_BY_PAST = "{}, so the state does not hold all that matters: add what is missing to it"


class Pairs(NamedTuple):
    """How often each outcome came in each context, in order of outcome."""

    outcome: Ints
    context: Ints
    times: Floats


def check_assumptions(
    briefing: Briefing, counts: Counts, row: Ints, step: Ints, next_state: Any, rewards: Floats, follows: Flags
) -> None:
    """Raise ContradictionError if these steps, all of them among `counts`, show that a context matters.

    `follows` marks the steps whose episode's previous step is the entry before.
    """
    layout = briefing.layout
    if layout.horizon == 1:
        return
    outcome, outcome_row = _outcomes(briefing, counts, row, next_state, rewards)
    visited, owner = distinct(outcome_row, layout.row_count)
    kinds, repeats = floats(np.bincount(owner)), np.bincount(outcome) - 1.0
    if kinds.max() == 1:
        return
    # The first sighting of each outcome is left out, since nobody could have bet on it by name.
    likeliest = np.bincount(owner, xlogy(repeats, repeats)) - xlogy(*[np.bincount(owner, repeats)] * 2)

    findings = []
    for cause, pairs in _contexts(layout, ints(outcome), row, step, follows):
        winnings = _predicted(pairs, ints(owner), kinds) - likeliest
        findings.append((_pooled(winnings), cause, visited[winnings.argmax()]))
    evidence, cause, culprit = max(findings)
    if evidence > math.log(len(findings) / FALSE_ALARM):
        raise ContradictionError(f"what follows {layout.describe_row(culprit)} depends on {cause}")


def _outcomes(briefing: Briefing, counts: Counts, row: Ints, next_state: Any, rewards: Floats) -> tuple[Indices, Ints]:
    """A number for each step's outcome, and each outcome's row. A noisy reward counts by its half of the range."""
    count, noisy = briefing.layout.row_count, len(counts.tally.squares) > 0
    rows, keys = counts.rows(count), np.empty(len(row), np.int64)
    first = starts_of(rows.stop - rows.start)
    _find_outcomes(rows, first, ints(row), indices(next_state), floats(rewards), noisy, keys)
    halves = min(rewards.shape[1], limits.MOST_AGENTS) if noisy else 0
    for paid, middle in zip(rewards.T[:halves], briefing.reward_range.mean(axis=0), strict=False):
        keys = 2 * keys + (paid > middle)
    seen, outcome = distinct(keys, int(first[-1]) << halves)
    return outcome, np.searchsorted(first, seen >> halves, side="right") - 1


@kernel
def _find_outcomes(
    rows: Rows, first: Ints, row: Ints, next_state: Indices, rewards: Floats, noisy: bool, outcome: Ints
) -> None:
    """Number each step's outcome, with those of row r counted from `first[r]`."""
    for entry in range(len(row)):
        start = rows.start[row[entry]]
        for position in range(start, rows.stop[row[entry]]):
            if rows.next_state[position] == next_state[entry] and (
                noisy or same_rewards(rows.reward, position, rewards, entry)
            ):
                outcome[entry] = first[row[entry]] + position - start
                break


def _contexts(layout: Layout, outcome: Ints, row: Ints, step: Ints, follows: Flags) -> Iterator[tuple[str, Pairs]]:
    """The tests to run. Their number must not depend on the data."""
    if layout.layers == 1:
        pairs = _tally(outcome, step)
        yield _BY_STEP, pairs
        for split in np.unique(np.linspace(1, layout.horizon - 1, _SPLITS).round()) if layout.horizon > 2 else ():
            yield _BY_STEP, _tally(pairs.outcome, pairs.context >= split, pairs.times)

    # Context 0 is an episode's start, and context r + 1 says that row r came before.
    before = np.roll(row, 1)
    before += 1
    before *= follows
    pairs = _tally(outcome, before)
    yield _BY_PAST.format("the previous state and actions"), pairs
    nodes = np.repeat(np.arange(len(layout.options)), np.diff(layout.row_start))
    coarser = {"the previous state": nodes // layout.layers}
    if layout.headcount.max() == 1:
        taken = layout.action_positions(nodes, np.arange(layout.row_count) - layout.row_start[nodes])
        coarser |= {f"{agent}'s previous action": own for agent, own in zip(layout.agents, taken.T, strict=True)}
    for name, of_row in coarser.items():
        yield _BY_PAST.format(name), _tally(pairs.outcome, np.append(0, of_row + 1)[pairs.context], pairs.times)


def _tally(outcome: Ints, context: Any, count: Floats | None = None) -> Pairs:
    width = int(context.max()) + 1
    keys = outcome * width
    keys += context
    if keys.max() <= 2 * len(keys):
        totals = np.bincount(keys, count)
        keys = np.flatnonzero(totals)
        totals = totals[keys]
    elif count is None:
        keys, totals = np.unique(keys, return_counts=True)
    else:
        order = np.argsort(keys, kind="stable")  # quick, as they are nearly in order
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        keys, totals = keys[order[starts]], np.add.reduceat(count[order], starts)
    return Pairs(*np.divmod(keys, width), floats(totals))


def _predicted(pairs: Pairs, owner: Ints, kinds: Floats) -> Floats:
    """(rows,): at most the log probability that a mixture of predictors gave to each row's outcomes.

    Each has a Dirichlet prior on B outcomes in every context, and B has the weight 1 / (B (B + 1)). Outcomes are
    named as they first appear, so a new one has the chance of all those not yet named: hence the factor B!.
    """
    row = owner[pairs.outcome]
    cells, _, visits = _tally(row, pairs.context, pairs.times)
    chances = []
    for prior in (np.full(len(kinds), 0.5), 0.5 / kinds):  # for outcomes spread widely, and for few in each context
        total = prior * kinds
        chances.append(
            np.bincount(row, gammaln(pairs.times + prior[row]) - gammaln(prior)[row])
            - np.bincount(cells, gammaln(visits + total[cells]) - gammaln(total)[cells])
        )
    return floats(np.logaddexp(*chances) + gammaln(kinds + 1) - np.log(2 * kinds * (kinds + 1)))


def _pooled(winnings: Floats) -> float:
    """The log winnings of staking a share on each row in turn, averaged over the shares."""
    each = [np.logaddexp(math.log1p(-share), math.log(share) + winnings).sum() for share in _SHARES]
    return float(np.logaddexp.reduce(each) - math.log(len(each)))
