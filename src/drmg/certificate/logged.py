"""From a log to what it proves: counts, tested assumptions and certificates."""

import os
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from drmg.certificate.assumptions import FAIR_LOG, check_assumptions
from drmg.certificate.counts import Counts
from drmg.certificate.empirical_game import EmpiricalGame
from drmg.certificate.facts import Facts
from drmg.io.log_layout import rows_in
from drmg.io.log_table import Log
from drmg.io.tables import read_table
from drmg.kernels.arrays import Ints
from drmg.model.environment import checked_reward_range
from drmg.model.errors import Argument, Message, real_number
from drmg.model.layout import Layout
from drmg.model.problem import Problem
from drmg.uncertainty.ball import Ball

Table = pd.DataFrame | str | os.PathLike[str]

_LOGGED_ACTIONS = Message(
    "It covers only deviations to logged actions, each taken as legal everywhere (", Argument.bare("actions"), ")."
)


class Logged(NamedTuple):
    """A log, each step's row, and what follows from them."""

    log: Log
    row: Ints
    empirical: EmpiricalGame


def as_frame(table: Table) -> pd.DataFrame:
    return read_table(table) if isinstance(table, str | os.PathLike) else table


def tested_counts(problem: Problem, log: Log, row: Ints, next_state: Any, rewards: Any, *, noisy: bool) -> Counts:
    counts = Counts(problem.layout.row_count, rewards.shape[1], noisy=noisy)
    counts.add(row, next_state, rewards)
    check_assumptions(problem, counts, row, log.step, next_state, rewards, log.follows)
    return counts


def count_starts(starts: Counts, states: Any) -> Counts:
    starts.add(np.zeros(len(states), np.int64), states, np.zeros((len(states), starts.tally.rows.reward.shape[1])))
    return starts


def examine(
    log: Log,
    layout: Layout,
    ball: Ball,
    equilibrium: str,
    facts: Facts,
    reward_range: Any,
    discount: float,
    *,
    actions_declared: bool,
) -> Logged:
    """Count a log's steps, test them against the assumptions, and list those."""
    span = checked_reward_range(reward_range, len(log.agents))
    problem = Problem.of_layout(layout, real_number("discount", discount, 0.0, 1.0), span)
    ball.check_agents(log.agents)
    log = log.within(span)
    row = rows_in(layout, log, log.state, log.actions)
    counts = tested_counts(problem, log, row, log.next_state, log.rewards, noisy=facts.noisy_rewards)
    starts = count_starts(Counts(1, len(log.agents)), log.state[log.step == 0])

    assumptions = [FAIR_LOG]
    conditions = []
    if not actions_declared:
        assumptions.append(_LOGGED_ACTIONS)
        conditions.append("only logged actions are legal")
    if "terminated" not in log.columns and log.cut_short:
        assumptions.append("The log has no terminated column, so episodes that stop early are taken as cut short.")
        conditions.append("the episodes that stop early were cut short and did not end")
    if facts.noisy_rewards and not facts.fixed_rewards and log.columns["next_state"].hasnans:
        # Without noise, their rewards would tell such outcomes apart.
        conditions.append("the worst case does not shift among next states that the log leaves empty")
    empirical = EmpiricalGame(
        problem, counts, ball, equilibrium, facts, starts, True, tuple(assumptions), tuple(conditions)
    )
    if "terminated" not in log.columns and not empirical.tried.reshape(-1, layout.layers).any(axis=1).all():
        # A state in which nobody acted may be an unmarked ending, and those pay 0.
        problem = replace(problem, reward_range=problem.player_range(with_zero=True))
        assumptions.append("The log has no terminated column, so no state is known to end an episode.")
        empirical = replace(empirical, problem=problem, assumptions=tuple(assumptions))
    return Logged(log, row, empirical)
