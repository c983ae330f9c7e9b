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

from drmg.certificate.counts import Counts
from drmg.kernels.arrays import Flags, Floats, Indices, Ints, floats, indices, ints, starts_of
from drmg.kernels.compiling import inline, kernel
from drmg.model import limits
from drmg.model.coded import distinct
from drmg.model.errors import Argument, ContradictionError, Message, NotMarkovError
from drmg.model.layout import Layout
from drmg.model.problem import Problem
from drmg.model.rows import Rows, same_rewards
from drmg.model.threads import pool_for

FALSE_ALARM = 1e-6
# A table may round rewards by this share of their size.
TABLE_ROUNDING = 1e-6
# What no test of a log can show.
FAIR_LOG = "Whoever chose the logged actions knew nothing beyond the log, and no step was left out for its result."
SAME_GAME = "The log comes from the same game as the new episodes."
# Guesses at the share of rows that break the assumption, from most of them to one in a million.
_SHARES = 0.5 * 0.1 ** np.arange(7)
# Steps are also split into early and late, at up to this many places.
_SPLITS = 5
_FEWEST_AT_A_LIMIT = 10
# With no horizon, steps are grouped in this many ages: singly at first, and then in stretches that grow.
_AGES = 128
# Up to this count, multiplying is quicker than log Γ.
_MULTIPLIED = 24
_BY_STEP = Message(
    "the step, though steps share counts. Pass ",
    Argument("stationary", False),
    ", or add what is missing to the state "
    "(and set terminated only where the state ends the episode, not where time runs out). "
    "An environment that repeats its luck whatever the seed looks like this too",
)
_BY_AGE = (
    "how long play has gone on, though with no horizon every step must be alike. Add what is missing to the state, "
    "and set terminated only where the state ends the episode, not where time runs out"
)
_BY_PAST = "{}, so the state does not hold all that matters: add what is missing to it"


class Pairs(NamedTuple):
    """How often each outcome came in each context, in order of outcome."""

    start: Ints  # (outcomes + 1,): each outcome's first pair
    context: Ints
    times: Ints


def check_assumptions(
    problem: Problem, counts: Counts, row: Ints, step: Any, next_state: Any, rewards: Floats, follows: Flags
) -> None:
    """Raise ContradictionError if these steps, all of them among `counts`, show that a context matters.

    `follows` marks the steps whose episode's previous step is the entry before.
    """
    layout = problem.layout
    _check_same_game(problem, counts, row, next_state, rewards)
    if layout.horizon == 1:
        return
    _check_time_limit(layout, row, step, next_state)
    outcome, outcome_row, times = _outcomes(problem, counts, row, next_state, rewards)
    visited, owner = distinct(outcome_row, layout.row_count)
    kinds = np.bincount(owner)
    if kinds.max() == 1:
        return
    likeliest = _likeliest(owner, times)

    def bet(cause: str, pairs: Pairs, group: Ints) -> tuple[float, str, int]:
        winnings = _predicted(pairs, group, kinds) - likeliest
        return pooled_winnings(winnings), cause, visited[winnings.argmax()]

    with pool_for(len(row)) as pool:
        by_step = pool.submit(lambda: list(_by_step(layout, outcome, step)))
        by_past = list(_by_past(layout, outcome, row, follows))
        tests = by_step.result() + by_past
        findings = list(pool.map(bet, *zip(*tests, strict=True)))
    evidence, cause, culprit = max(findings)
    if evidence > math.log(len(findings) / FALSE_ALARM):
        raise NotMarkovError(f"what follows {layout.describe_row(culprit)} depends on ", cause)


def _check_time_limit(layout: Layout, row: Ints, step: Any, next_state: Any) -> None:
    """Refuse a time limit that is marked as an ending. Earlier steps would borrow those endings from the last."""
    if layout.layers > 1 or not layout.terminal.any():
        return
    # With no horizon, the limit is where the longest episodes stop. A few may tie there by chance.
    last = step == (step.max() if layout.endless else layout.horizon - 1)
    if (
        np.count_nonzero(last) < (_FEWEST_AT_A_LIMIT if layout.endless else 1)
        or not layout.terminal[next_state[last]].all()
    ):
        return
    # If the step did not matter, a row's last steps would be a random choice among its visits.
    _, owner = distinct(row, layout.row_count)
    visits = np.bincount(owner)
    endings = np.bincount(owner, layout.terminal[next_state])
    lasts = np.bincount(owner, last)
    chance = gammaln(endings + 1) - gammaln(endings - lasts + 1) - gammaln(visits + 1) + gammaln(visits - lasts + 1)
    if chance.sum() < math.log(FALSE_ALARM):
        raise NotMarkovError(
            "terminated is true at the last step of every episode that gets there, after joint actions that go on at "
            "earlier steps, so it marks the time limit. Set it only where the state ends the episode, or pass ",
            Argument("stationary", False),
            " if the game does change with the step",
        )


def _check_same_game(problem: Problem, counts: Counts, row: Ints, next_state: Any, rewards: Floats) -> None:
    """Where the counts hold a log's steps beside these, test that the outcomes of both follow the same rows."""
    if counts.samples <= len(row):
        return
    layout = problem.layout
    counted, position = counts.outcomes(layout.row_count)
    seen = counts.tally.rows
    noisy = len(counts.tally.squares) > 0
    following = seen.next_state[position]
    if layout.layers == layout.horizon:
        # Where the last step leads changes no value, and a log need not say.
        following = np.where(layout.node_of_row(counted) % layout.layers == layout.layers - 1, 0, following)
    label = counted * len(layout.states) + following
    for paid in () if noisy else seen.reward[position].T:
        label = _split_by_reward(label, paid, TABLE_ROUNDING * np.abs(problem.reward_range).max())
    keys, first, outcome = np.unique(label, return_index=True, return_inverse=True)
    times = ints(np.bincount(outcome, seen.weight[position]))
    played = np.bincount(outcome[_counted_as(layout, counts, row, next_state, rewards)], minlength=len(keys))
    visited, owner = np.unique(counted[first], return_inverse=True)
    pairs = Pairs(
        2 * np.arange(len(keys) + 1), np.tile([0, 1], len(keys)), np.column_stack([times - played, played]).ravel()
    )
    winnings = _predicted(pairs, np.arange(2), np.bincount(owner)) - _likeliest(owner, floats(times))
    if pooled_winnings(winnings) > -math.log(FALSE_ALARM):
        raise _another_game(layout, visited[winnings.argmax()])
    if noisy:
        _check_same_means(problem, counts, row, rewards)


def _check_same_means(problem: Problem, counts: Counts, row: Ints, rewards: Floats) -> None:
    """Each row's mean rewards in the log and in these steps, by Hoeffding's bound with a share for each count."""
    count = problem.layout.row_count
    counted, position = counts.outcomes(count)
    seen = counts.tally.rows
    played = np.bincount(row, minlength=count)
    logged = counts.visits[:count] - played
    both = np.flatnonzero((played > 0) & (logged > 0))
    draws = np.array([played[both], logged[both]])
    tests = 4.0 * rewards.shape[1] * (count + 1) ** 2 * draws * (draws + 1)
    margin = np.sqrt(np.log(tests / FALSE_ALARM) / (2 * draws)).sum(axis=0)
    for seat, span in enumerate(np.ptp(problem.reward_range, axis=0)):
        total = np.bincount(counted, seen.weight[position] * seen.reward[position, seat], count)[both]
        live = np.bincount(row, rewards[:, seat], count)[both]
        distance = np.abs(live / played[both] - (total - live) / logged[both])
        apart = distance > span * margin + TABLE_ROUNDING * np.abs(problem.reward_range).max()
        if apart.any():
            raise _another_game(problem.layout, both[apart.argmax()])


def _another_game(layout: Layout, row: int) -> ContradictionError:
    return ContradictionError(
        f"what follows {layout.describe_row(row)} differs between the log and live play, so the log is not from this "
        "game. Learn from the log alone, or leave it out"
    )


def _split_by_reward(label: Ints, paid: Floats, rounding: float) -> Ints:
    """New labels in the same order, which also tell apart rewards that differ by more than rounding."""
    order = np.lexsort((paid, label))
    differs = (np.diff(label[order]) != 0) | (np.diff(paid[order]) > rounding)
    finer = np.empty_like(label)
    finer[order] = np.append(0, np.cumsum(differs))
    return finer


def _likeliest(owner: Ints | Indices, times: Floats) -> Floats:
    """(rows,): the highest log probability that one distribution can give to each row's outcomes.

    The first sighting of each outcome is left out, since nobody could have bet on it by name.
    """
    repeats = times - 1.0
    total = np.bincount(owner, repeats)
    return floats(np.bincount(owner, xlogy(repeats, repeats)) - xlogy(total, total))


def _outcomes(
    problem: Problem, counts: Counts, row: Ints, next_state: Any, rewards: Floats
) -> tuple[Indices, Ints, Floats]:
    """A number for each step's outcome, then each outcome's row and count."""
    noisy = len(counts.tally.squares) > 0
    outcome = _counted_as(problem.layout, counts, row, next_state, rewards)
    owner, position = counts.outcomes(problem.layout.row_count)
    if counts.samples == len(row) and not noisy:
        return outcome, owner, counts.tally.rows.weight[position]
    # A noisy reward counts by its half of the range.
    keys = ints(outcome)
    halves = min(rewards.shape[1], limits.MOST_AGENTS) if noisy else 0
    for paid, middle in zip(rewards.T[:halves], problem.reward_range.mean(axis=0), strict=False):
        keys = 2 * keys + (paid > middle)
    seen, outcome = distinct(keys, len(owner) << halves)
    return outcome, owner[seen >> halves], floats(np.bincount(outcome))


def _counted_as(layout: Layout, counts: Counts, row: Ints, next_state: Any, rewards: Floats) -> Indices:
    """Each step's place in the list that `counts.outcomes` gives."""
    noisy = len(counts.tally.squares) > 0
    rows = counts.rows(layout.row_count)
    first = starts_of(rows.stop - rows.start)
    outcome = np.empty(len(row), np.int32)
    pieces = zip(
        *(np.array_split(part, 2) for part in (ints(row), indices(next_state), floats(rewards), outcome)), strict=True
    )
    with pool_for(len(row)) as pool:
        list(pool.map(lambda half: _find_outcomes(rows, first, half[0], half[1], half[2], noisy, half[3]), pieces))
    return outcome


@kernel
def _find_outcomes(
    rows: Rows, first: Ints, row: Ints, next_state: Indices, rewards: Floats, noisy: bool, outcome: Indices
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


def _by_step(layout: Layout, outcome: Indices, step: Any) -> Iterator[tuple[str, Pairs, Ints]]:
    """Tests to run, each with the group that it puts each context in. Their number must not depend on the data."""
    if layout.layers > 1:
        return
    cause, contexts = (_BY_AGE, _AGES) if layout.endless else (_BY_STEP, layout.horizon)
    pairs = _tally(outcome, indices(np.minimum(step, 4 * np.log2(step + 1.0))) if layout.endless else step, contexts)
    steps = np.arange(contexts)
    yield cause, pairs, steps
    if contexts > 2:
        for split in np.unique(np.linspace(1, contexts - 1, _SPLITS).round()):
            yield cause, pairs, ints(steps >= split)


def _by_past(layout: Layout, outcome: Indices, row: Ints, follows: Flags) -> Iterator[tuple[str, Pairs, Ints]]:
    """Likewise. Context 0 is an episode's start, and context r + 1 says that row r came before."""
    before = np.zeros(len(row), np.int32)
    np.add(row[:-1], 1, out=before[1:], casting="unsafe")
    before *= follows
    pairs = _tally(outcome, before, layout.row_count + 1)
    rows = np.arange(layout.row_count)
    nodes = np.repeat(np.arange(len(layout.options)), np.diff(layout.row_start))
    groups = {"the previous state and actions": rows, "the previous state": nodes // layout.layers}
    if layout.headcount.max() == 1:
        taken = layout.action_positions(nodes, rows - layout.row_start[nodes])
        groups |= {f"{agent}'s previous action": own for agent, own in zip(layout.agents, taken.T, strict=True)}
    for name, group in groups.items():
        yield _BY_PAST.format(name), pairs, np.append(0, group + 1)


def _tally(outcome: Indices, context: Any, width: int) -> Pairs:
    span = (int(outcome.max()) + 1) * width
    if span <= 4 * len(outcome):
        table = np.zeros(span, np.int32)
        _count_pairs(outcome, indices(context), width, table)
        keys = np.flatnonzero(table)
        times = ints(table[keys])
    else:
        keys, times = np.unique(np.multiply(outcome, width, dtype=np.int64) + context, return_counts=True)
    start = np.searchsorted(keys, np.arange(0, span + 1, width))
    return Pairs(start, keys % width, times)


@kernel
def _count_pairs(outcome: Indices, context: Indices, width: int, times: Indices) -> None:
    for entry in range(len(outcome)):
        times[outcome[entry] * width + context[entry]] += 1


def _predicted(pairs: Pairs, group: Ints, kinds: Ints) -> Floats:
    """(rows,): at most the log probability that a mixture of predictors gave to each row's outcomes.

    Each has a Dirichlet prior on B outcomes in every group, and B has the weight 1 / (B (B + 1)). Outcomes are
    named as they first appear, so a new one has the chance of all those not yet named: hence the factor B!.
    """
    # One prior suits outcomes that are spread widely, and the other suits a few in each group.
    priors = np.stack([np.full(len(kinds), 0.5), 0.5 / kinds], axis=1)
    chances = np.zeros((len(kinds), 2))
    _add_chances(pairs, group, starts_of(kinds), priors, np.zeros(group.max() + 1, np.int64), chances)
    return floats(np.logaddexp(*chances.T) + gammaln(kinds + 1) - np.log(2 * kinds * (kinds + 1)))


@kernel
def _add_chances(pairs: Pairs, group: Ints, first: Ints, priors: Floats, totals: Ints, chances: Floats) -> None:
    for row in range(len(priors)):
        wide = priors[row, 0]
        narrow = priors[row, 1]
        kinds = first[row + 1] - first[row]
        above = below = 0.0
        for outcome in range(first[row], first[row + 1]):
            one, other = _log_rising(pairs, outcome, outcome + 1, group, totals, wide, narrow)
            above = above + one
            below = below + other
        one, other = _log_rising(pairs, first[row], first[row + 1], group, totals, wide * kinds, narrow * kinds)
        chances[row, 0] = above - one
        chances[row, 1] = below - other


@inline
def _log_rising(
    pairs: Pairs, first: int, stop: int, group: Ints, totals: Ints, one: float, other: float
) -> tuple[float, float]:
    """Σ log Γ(n + a) / Γ(a) over the groups, with n counting the outcomes `first : stop`, for two values of a."""
    for pair in range(pairs.start[first], pairs.start[stop]):
        totals[group[pairs.context[pair]]] += pairs.times[pair]
    one_sum = 0.0
    other_sum = 0.0
    one_product = 1.0
    other_product = 1.0
    for pair in range(pairs.start[first], pairs.start[stop]):
        count = totals[group[pairs.context[pair]]]
        totals[group[pairs.context[pair]]] = 0
        if count > _MULTIPLIED:
            one_sum += math.lgamma(count + one) - math.lgamma(one)
            other_sum += math.lgamma(count + other) - math.lgamma(other)
            continue
        for earlier in range(count):
            one_product = one_product * (earlier + one)
            other_product = other_product * (earlier + other)
        if one_product > 1e50 or min(one_product, other_product) < 1e-50:
            one_sum = one_sum + math.log(one_product)
            other_sum = other_sum + math.log(other_product)
            one_product = other_product = 1.0
    return one_sum + math.log(one_product), other_sum + math.log(other_product)


def pooled_winnings(winnings: Floats) -> float:
    """The log winnings of staking a share on each row in turn, averaged over the shares."""
    each = [np.logaddexp(math.log1p(-share), math.log(share) + winnings).sum() for share in _SHARES]
    return float(np.logaddexp.reduce(each) - math.log(len(each)))
