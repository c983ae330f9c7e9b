"""Compiled episodes in a known game.

This is the harness, not a learner: it alone holds the true game, draws outcomes from it, and passes a learner's
kernels nothing but those outcomes.
"""

from typing import NamedTuple

import numpy as np

from drmg.certificate.counts import EPISODES, Tally, has_room, record
from drmg.kernels.arrays import Floats, Ints, floats
from drmg.kernels.compiling import inline, kernel
from drmg.model.game import MarkovGame
from drmg.model.rows import Rows, node_at, pick
from drmg.planning.bellman import new_decision, new_plan
from drmg.planning.evaluation import RULES
from drmg.planning.tabular import game_valuation
from drmg.planning.valuation import MIDDLE
from drmg.training.exploring import Exploration, Explorer, explored_row, retrace
from drmg.training.replanning import (
    Planner,
    Replanner,
    Schedule,
    at_start,
    fits,
    is_news,
    new_planner,
    planned_choice,
    replan,
    revise_plan,
)
from drmg.training.tabular_learner import TabularLearner
from drmg.uncertainty.ball import Ball

# Past this many outcomes × steps, judging every revised plan would cost far more than revising it.
_LARGEST_METERED = 100_000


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


class CompiledPlay:
    """How the episodes are split between calls changes nothing."""

    def __init__(self, game: MarkovGame, *, judge: bool) -> None:
        self._game = game
        self._judge = judge
        starts = np.flatnonzero(game.initial)
        self.world = World(
            game.layout.layers, game.layout.row_start, game.rows, starts, np.cumsum(game.initial[starts])
        )
        self._work = len(game.probability) * game.layout.steps // game.layout.layers
        self._full_plans = False
        self.measures_regret = False
        self.regret = np.zeros(1)
        # Where an unbroken stream stands, or -1 before a start.
        self.left_at = np.full(1, -1)

    def prepare_for(self, learner: TabularLearner) -> None:
        strategy = learner.strategy
        if isinstance(strategy, Replanner):
            self._full_plans = strategy.every_episode
            self.measures_regret = self._judge and (self._full_plans or self._work <= _LARGEST_METERED)

    def play(self, learner: TabularLearner, most: int) -> None:
        """Play some episodes, at least one: few enough that Ctrl-C is heard within a second or so."""
        strategy = learner.strategy
        horizon = learner.stretch if learner.streams else learner.episode_length
        cost = horizon + (self._work // 4 if self._full_plans or self.measures_regret else 0)
        episodes = max(1, min(most, 200_000 // min(cost, 200 * horizon), 5_000_000 // cost))
        width = 1 + horizon * (1 if isinstance(strategy, Explorer) else 2)
        stream = np.random.PCG64(learner.task.seed).advance((learner.stream_offset + learner.episodes) * width)
        uniforms = np.random.Generator(stream).random((episodes, width))
        while len(uniforms):
            learner.counts.make_room(horizon)
            strategy.catch_up(learner.space, learner.counts)
            tally = learner.counts.tally
            if isinstance(strategy, Explorer):
                path = np.zeros(learner.stretch, np.int64)
                left_at = self.left_at if learner.streams else self.left_at[:0]
                played = play_exploring(self.world, strategy.exploration, tally, uniforms, path, left_at)
            else:
                meter = self._meter(strategy, learner.task.ball)
                played = play_following(self.world, strategy.planner, strategy.schedule, meter, tally, uniforms)
            uniforms = uniforms[played:]

    def _meter(self, replanner: Replanner, ball: Ball) -> RegretMeter:
        if not self.measures_regret:
            return RegretMeter(replanner.planner, np.zeros(0), self.regret)
        layout = self._game.layout
        valuation = game_valuation(self._game, ball, sides=[MIDDLE, MIDDLE])
        decision = new_decision(replanner.planner.decision.notion, RULES)
        planner = new_planner(layout, valuation, decision, new_plan(layout, decision, replanner.planner.plan.support))
        return RegretMeter(planner, floats(self._game.initial), self.regret)


@inline
def _first_state(world: World, uniform: float) -> int:
    low = 0
    high = len(world.starts) - 1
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
def play_exploring(
    world: World, exploration: Exploration, tally: Tally, uniforms: Floats, path: Ints, left_at: Ints
) -> int:
    """Play one episode for each line of `uniforms`, which is (n, 1 + its steps). Stops early if the tally is full.

    `path` holds one stretch. If `left_at` has room for a state, each episode goes on from where the last was cut.
    """
    for episode, draws in enumerate(uniforms):
        if not has_room(tally, len(draws) - 1):
            return episode
        state = left_at[0] if len(left_at) and left_at[0] >= 0 else _first_state(world, draws[0])
        steps = 0
        for uniform in draws[1:]:
            if steps == len(path):
                retrace(exploration, tally, path, steps)
                steps = 0
            node = node_at(exploration.layers, steps, state)
            if exploration.row_start[node] == exploration.row_start[node + 1]:
                break
            path[steps] = state
            row = explored_row(exploration, tally, steps, state)
            state = _take_step(world, tally, steps, state, row - exploration.row_start[node], row, uniform)
            steps += 1
        retrace(exploration, tally, path, steps)
        tally.totals[EPISODES] += 1
        if len(left_at):
            left_at[0] = state if exploration.row_start[state] < exploration.row_start[state + 1] else -1
    return len(uniforms)


@kernel
def play_following(
    world: World, planner: Planner, schedule: Schedule, meter: RegretMeter, tally: Tally, uniforms: Floats
) -> int:
    """Likewise, with `uniforms` (n, 1 + 2 horizon). It also stops early if the planner's scratch is full."""
    stages = planner.stages
    support = planner.plan.support
    horizon = len(schedule.path)
    gap = 0.0
    changed = True
    players = len(stages.headcount)
    for episode, draws in enumerate(uniforms):
        if not (has_room(tally, horizon) and fits(planner, tally)):
            return episode
        if changed and len(meter.initial):
            replan(meter.planner, 0, horizon, meter.planner.states)
            values = meter.planner.plan.values
            gap = 0.0
            for player in range(players):
                gap = max(
                    gap, at_start(values, meter.initial, players + player) - at_start(values, meter.initial, player)
                )
        meter.regret[0] += gap
        state = _first_state(world, draws[0])
        steps = 0
        newsworthy = 0
        while steps < horizon and support.size[steps, state] > 0:
            schedule.path[steps] = state
            choice = planned_choice(support, steps, state, draws[1 + horizon + steps])
            row = stages.row_start[node_at(stages.layers, steps, state)] + choice
            state = _take_step(world, tally, steps, state, choice, row, draws[1 + steps])
            steps += 1
            newsworthy = steps if is_news(tally.visits[row]) else newsworthy
        changed = revise_plan(planner, schedule, newsworthy)
        tally.totals[EPISODES] += 1
    return len(uniforms)
