"""Compiled episodes in a known game.

This is the harness, not a learner: it alone holds the true game, draws outcomes from it, and passes a learner's
kernels nothing but those outcomes.
"""

from typing import NamedTuple

import numpy as np

from drmg.certificate.counts import EPISODES, Tally, has_room, record
from drmg.kernels.arrays import Floats, Ints
from drmg.kernels.compiling import inline, kernel
from drmg.model.game import MarkovGame
from drmg.model.rows import Rows, pick
from drmg.model.stages import node_at
from drmg.training.exploring import Exploration, explored_row, retrace
from drmg.training.replanning import Planner, Schedule, at_start, fits, is_news, planned_choice, replan, revise_plan


class World(NamedTuple):
    layers: int
    row_start: Ints
    rows: Rows
    starts: Ints  # the states that an episode can start in
    thresholds: Floats  # their cumulative probabilities


class RegretMeter(NamedTuple):
    """Adds up the exact gap of each plan played. With no `initial`, it is off."""

    planner: Planner  # evaluates the learner's plan in the true game
    initial: Floats
    regret: Floats  # (1,)


def world_of(game: MarkovGame) -> World:
    starts = np.flatnonzero(game.initial)
    return World(game.layout.layers, game.layout.row_start, game.rows, starts, np.cumsum(game.initial[starts]))


@inline
def _first_state(world: World, uniform: float) -> int:
    low, high = 0, len(world.starts) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if world.thresholds[middle] <= uniform else (low, middle)
    return int(world.starts[low])


@inline
def _take_step(world: World, tally: Tally, step: int, state: int, choice: int, row: int, uniform: float) -> int:
    true_row = world.row_start[node_at(world.layers, step, state)] + choice
    outcome = pick(world.rows.weight, world.rows.start[true_row], world.rows.stop[true_row], uniform)
    following = int(np.int64(world.rows.next_state[outcome]))
    record(tally, row, following, world.rows.reward, outcome)
    return following


@kernel
def play_exploring(world: World, exploration: Exploration, tally: Tally, uniforms: Floats, path: Ints) -> int:
    """Play one episode for each line of `uniforms`, which is (n, 1 + horizon). Stops early if the tally is full."""
    for episode, draws in enumerate(uniforms):
        if not has_room(tally, len(path)):
            return episode
        state, steps = _first_state(world, draws[0]), 0
        while steps < len(path):
            node = node_at(exploration.layers, steps, state)
            if exploration.row_start[node] == exploration.row_start[node + 1]:
                break
            path[steps], row = state, explored_row(exploration, tally, steps, state)
            state = _take_step(world, tally, steps, state, row - exploration.row_start[node], row, draws[1 + steps])
            steps += 1
        retrace(exploration, tally, path, steps)
        tally.totals[EPISODES] += 1
    return len(uniforms)


@kernel
def play_following(
    world: World, planner: Planner, schedule: Schedule, meter: RegretMeter, tally: Tally, uniforms: Floats
) -> int:
    """Likewise, with `uniforms` (n, 1 + 2 horizon). It also stops early if the planner's scratch is full."""
    stages, support, horizon = planner.stages, planner.plan.support, len(schedule.path)
    gap, changed, players = 0.0, True, len(stages.headcount)
    for episode, draws in enumerate(uniforms):
        if not (has_room(tally, horizon) and fits(planner, tally)):
            return episode
        if changed and len(meter.initial):
            replan(meter.planner, 0, horizon, meter.planner.states)
            values, gap = meter.planner.plan.values, 0.0
            for player in range(players):
                gap = max(
                    gap, at_start(values, meter.initial, players + player) - at_start(values, meter.initial, player)
                )
        meter.regret[0] += gap
        state, steps, newsworthy = _first_state(world, draws[0]), 0, 0
        while steps < horizon and support.size[steps, state] > 0:
            schedule.path[steps], choice = state, planned_choice(support, steps, state, draws[1 + horizon + steps])
            row = stages.row_start[node_at(stages.layers, steps, state)] + choice
            state = _take_step(world, tally, steps, state, choice, row, draws[1 + steps])
            steps += 1
            newsworthy = steps if is_news(tally.visits[row]) else newsworthy
        changed = revise_plan(planner, schedule, newsworthy)
        tally.totals[EPISODES] += 1
    return len(uniforms)
