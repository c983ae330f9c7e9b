"""The Bellman operator's kernels. `Valuation` says how a row is valued, and `Decision` how a state is decided."""

from typing import NamedTuple

import numpy as np

from drmg.equilibria.equilibrium import equilibrium, first_best
from drmg.equilibria.stage import (
    CE,
    NASH,
    Lottery,
    Stage,
    StageScratch,
    best_gain,
    expected_payoff,
    lottery_at,
    stage_at,
    tabulate_gains,
)
from drmg.kernels.arrays import WIDTH, Floats, Indices, Ints
from drmg.kernels.compiling import inline, kernel
from drmg.kernels.lanes import counting_from, spread, store_whole
from drmg.model.rows import node_at
from drmg.model.stages import Stages
from drmg.model.support import Support
from drmg.planning.confidence_sets import HIGH, LOW
from drmg.planning.landing import rank_states
from drmg.planning.row_values import value_rows
from drmg.planning.valuation import NextValues, RowScratch, Valuation, lands_by_table

# What a track's value is, given the play at a state.
FOLLOW = 0  # its mean under that play
DEVIATE = 1  # its mean under the best response, or the best swap under CE
DEVIATE_OR_OBEY = 2  # the larger of those two, for an agent that chooses anew at each step
GAIN = 3  # that agent's gain, with deviating valued by track 0, obeying by track 1 and no change by itself
GIVEN = -1  # in place of a track to solve: the policy is given


class Decision(NamedTuple):
    notion: int
    solved_track: int  # play an equilibrium of this track, or GIVEN
    rules: Ints  # (tracks,)
    # If positive, prefer an equilibrium that also holds with deviating valued by track 0 and obeying by track 1,
    # where its total payoff is lower by at most this many times the gap between those tracks.
    caution: float
    # Which equilibrium is wanted, if not the one of highest total payoff. See selecting.py.
    weights: Floats = np.ones(1)  # (players,), or one for all
    fair: bool = False


class Plan(NamedTuple):
    """What the pass writes. It reads `support` too where the policy is given."""

    values: Floats  # (horizon + 1, states, tracks * players)
    extremes: Floats  # (horizon + 1, 2, tracks * players): the lowest and highest over the states
    support: Support
    room: Ints  # (shapes,): how many entries `support` has for a state of each shape


class Scratch(NamedTuple):
    rows: RowScratch
    stage: StageScratch
    numbers: Ints  # (n * WIDTH,): the rows being valued
    groups: Ints  # (n, WIDTH): a view of the same
    payoffs: Floats  # (tracks, seats, n * WIDTH)
    nothing: Floats  # (0, 0)


@kernel
def backward_pass(
    stages: Stages,
    valuation: Valuation,
    decision: Decision,
    plan: Plan,
    scratch: Scratch,
    first_step: int,
    stop_step: int,
    states: Ints,
) -> None:
    """Update `states` at the steps `first_step : stop_step`, last step first.

    `plan.extremes` follows where `states` are all of them. Otherwise it waits for `find_extremes`.
    """
    capacity = len(scratch.numbers) - WIDTH
    for step in range(stop_step - 1, first_step - 1, -1):
        next_values = NextValues(step, plan.values[step + 1], plan.extremes[step + 1])
        if lands_by_table(valuation):
            rank_states(valuation.destinations, valuation.discount, step, next_values.values, scratch.rows.ranking)
        begin = 0
        while begin < len(states):
            # Rows are valued in blocks, which fills the lanes and stays in the processor's cache.
            end = begin
            filled = 0
            numbered = 0
            next_row = -1
            while end < len(states):
                node = node_at(stages.layers, step, states[end])
                row = stages.row_start[node]
                size = stages.row_start[node + 1] - row
                if filled + size > capacity:
                    break
                # Rows that follow the last state's are often numbered already, since a store fills a whole vector.
                numbered = numbered if row == next_row else filled
                while numbered < filled + size:
                    store_whole(scratch.numbers, numbered, counting_from(row + numbered - filled))
                    numbered += WIDTH
                filled += size
                next_row = row + size
                end += 1
            store_whole(scratch.numbers, filled, spread(scratch.numbers[0]))
            value_rows(
                valuation,
                next_values,
                scratch.groups[: (filled + WIDTH - 1) // WIDTH],
                scratch.rows,
                scratch.payoffs,
                scratch.nothing,
            )

            decide_states(stages, decision, plan, scratch.payoffs, scratch.stage, step, states[begin:end])
            begin = end
        if len(states) == plan.values.shape[1]:
            find_extremes(stages.layers, stages.present, plan.values, plan.extremes, step)


@kernel
def decide_states(
    stages: Stages, decision: Decision, plan: Plan, payoffs: Floats, work: StageScratch, step: int, states: Ints
) -> None:
    """Write some states' play and values, from `payoffs` (tracks, seats, their rows in turn)."""
    if payoffs.shape[0] * payoffs.shape[1] == 1 and decision.solved_track == 0 and decision.rules[0] == FOLLOW:
        _maximise(stages, plan, payoffs[0, 0], step, states)
        return
    offset = 0
    for state in states:
        stage = stage_at(stages, step, state, offset)
        if stage.size:
            _decide(stages, stage, decision, plan, payoffs, work, step, state)
        offset += stage.size


@inline
def _maximise(stages: Stages, plan: Plan, payoffs: Floats, step: int, states: Ints) -> None:
    """A lone agent with one track has no stage game to set up, and that would take longer than its few rows do."""
    support = plan.support
    values = plan.values[step]
    slots = support.first[step]
    sizes = support.size[step]
    offset = 0
    for state in states:
        node = node_at(stages.layers, step, state)
        size = stages.row_start[node + 1] - stages.row_start[node]
        if size:
            best = first_best(payoffs, offset, size)
            values[state, 0] = payoffs[offset + best]
            sizes[state] = 1
            support.choice[slots[state]] = best
            support.probability[slots[state]] = 1.0
        offset += size


@kernel
def find_extremes(layers: int, present: np.ndarray, values: Floats, extremes: Floats, step: int) -> None:
    for column in range(values.shape[2]):
        lowest = np.inf
        highest = -np.inf
        for state in range(values.shape[1]):
            if present[node_at(layers, step, state)]:
                lowest = min(lowest, values[step, state, column])
                highest = max(highest, values[step, state, column])
        extremes[step, LOW, column] = lowest
        extremes[step, HIGH, column] = highest


@inline
def _decide(
    stages: Stages,
    stage: Stage,
    decision: Decision,
    plan: Plan,
    payoffs: Floats,
    work: StageScratch,
    step: int,
    state: int,
) -> None:
    support = plan.support
    players = len(stages.headcount)
    if decision.solved_track != GIVEN:
        support.size[step, state] = _choose(stages, stage, decision, plan, payoffs, work, support.first[step, state])
    lottery = lottery_at(support, step, state)
    swaps = decision.notion == CE and len(stages.owner) > 1
    for track, rule in enumerate(decision.rules):
        own = payoffs[track]
        for player in range(players):
            value = obeyed = expected_payoff(stages, stage, player, own, lottery)
            if rule != FOLLOW:
                deviating, obeying, same = (payoffs[0], payoffs[1], own) if rule == GAIN else (own, own, own[:0])
                lines = tabulate_gains(stages, stage, player, swaps, deviating, obeying, same, lottery, work.gains)
                gain = best_gain(work.gains, lines, stages.options[stage.shape, player])
                value = gain if rule == GAIN else obeyed + gain
                if rule != DEVIATE:
                    value = max(value, obeyed)
            plan.values[step, state, track * players + player] = value


@inline
def _choose(
    stages: Stages, stage: Stage, decision: Decision, plan: Plan, payoffs: Floats, work: StageScratch, first: int
) -> int:
    """Write the state's equilibrium to the plan, from entry `first`. Returns its size."""
    room = plan.room[stage.shape]
    solved = payoffs[decision.solved_track]
    chosen = 0
    least = -np.inf
    cautious = decision.caution > 0.0 and decision.notion != NASH and len(stages.owner) > 1
    for attempt in range(2 if cautious else 1):
        deviating, obeying = (payoffs[0], payoffs[1]) if attempt else (solved, solved)
        size = equilibrium(stages, stage, decision.notion, solved, deviating, obeying, attempt > 0, room, work)
        if cautious:
            lottery = Lottery(work.choice, work.probability, 0, size)
            welfare = 0.0
            doubt = 0.0
            for player, headcount in enumerate(stages.headcount):
                welfare += headcount * expected_payoff(stages, stage, player, solved, lottery)
                doubt += headcount * expected_payoff(stages, stage, player, payoffs[0], lottery)
                doubt -= headcount * expected_payoff(stages, stage, player, payoffs[1], lottery)
            if size == 0 or welfare < least:
                break
            least = welfare - decision.caution * doubt
        for entry in range(size):
            plan.support.choice[first + entry] = work.choice[entry]
            plan.support.probability[first + entry] = work.probability[entry]
        chosen = size
    return chosen


@kernel
def pack_support(loose: Support, choice: Indices, probability: Floats, base: int) -> None:
    """Copy the entries in use end to end, and point `loose.first` to where they will stand if put at `base`."""
    packed = 0
    for step in range(loose.first.shape[0]):
        for state in range(loose.first.shape[1]):
            start = loose.first[step, state]
            loose.first[step, state] = base + packed
            for entry in range(start, start + loose.size[step, state]):
                choice[packed] = loose.choice[entry]
                probability[packed] = loose.probability[entry]
                packed += 1
