"""From a log to what it proves: counts, tested assumptions and certificates."""

import os
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from drmg.certificate.assumptions import FAIR_LOG, check_assumptions
from drmg.certificate.counts import Counts, start_frequencies
from drmg.certificate.empirical_game import EmpiricalGame, Uncounted
from drmg.certificate.facts import Facts, shares_counts
from drmg.certificate.paths import check_fixed_rewards
from drmg.io.columns import naming_source
from drmg.io.log_layout import allow_moves, layout_of, listed_labels, menus_of, moves_of, policy_of_moves, rows_in
from drmg.io.log_table import Log, log_from_table
from drmg.io.policy_table import policy_from_table
from drmg.io.tables import read_table
from drmg.kernels.arrays import Floats, Ints, indices, ints, starts_of
from drmg.model.environment import checked_reward_range
from drmg.model.errors import Argument, DrmgError, Message, UnknownStateError, flag, real_number
from drmg.model.game import MarkovGame, start_distribution
from drmg.model.labels import unused_label, value_written_as
from drmg.model.layout import Layout
from drmg.model.mixture import MixturePolicy
from drmg.model.moved_mass import Transitions
from drmg.model.policy import Policy, TabularPolicy
from drmg.model.problem import Problem
from drmg.model.replay import ReplayPolicy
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
    policy: TabularPolicy | None = None  # one that came with the log, in the same layout; silent where it was


@dataclass(frozen=True)
class Question:
    """All that a user says beside the log itself."""

    ball: Ball
    facts: Facts
    horizon: int
    reward_range: Any
    actions: Any = None
    initial: Any = None
    equilibrium: str = "cce"
    discount: float = 1.0
    stationary: bool | None = True
    states: Any = None  # as given, which may be a list of labels

    def log_from(self, frame: pd.DataFrame, policy: Any = None) -> Log:
        listed = list(listed_labels([self.actions, self.states]))
        if isinstance(policy, TabularPolicy):
            listed += [policy.layout.states, *policy.layout.actions]
        log = log_from_table(frame, self.horizon, shared=shares_counts(self.stationary), listed=listed)
        if isinstance(policy, Policy) and not isinstance(policy, TabularPolicy) and frame.attrs.get("source"):
            # A user's own rule does not look its states up, so it needs them as they were before they were written.
            log = replace(log, states=tuple(map(value_written_as, log.states)))
        self.ball.check_agents(log.agents)
        return log.within(checked_reward_range(self.reward_range, len(log.agents)))

    def policy_from(self, given: Any) -> Any:
        """A Policy or a joint array, from those or a table."""
        if isinstance(given, pd.DataFrame | str | os.PathLike):
            return policy_from_table(
                as_frame(given), None, self.horizon, list(listed_labels([self.actions, self.states]))
            )
        return given.on(given.layout) if isinstance(given, MixturePolicy | ReplayPolicy) else given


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


def examine(log: Log, question: Question, policy: Any = None) -> Logged:
    """Count a log's steps, and test them against the assumptions. The layout has room for `policy` too."""
    frame = log.columns.frame
    with naming_source(frame):
        menus = menus_of(log, question.actions)
    moves = None if policy is None else moves_of(policy, log, menus)
    if moves is not None and question.actions is None:
        allow_moves(menus, moves)
    with naming_source(frame):
        layout = layout_of(log, menus, stationary=shares_counts(question.stationary), moves=moves)
        row = rows_in(layout, log, log.state, log.actions)
        empirical = _empirical(log, layout, row, question)
    return Logged(log, row, empirical, None if moves is None else policy_of_moves(layout, moves))


def _empirical(log: Log, layout: Layout, row: Ints, question: Question) -> EmpiricalGame:
    facts = question.facts
    span = checked_reward_range(question.reward_range, len(log.agents))
    discount = real_number("discount", question.discount, 0.0, 1.0)
    problem = Problem.of_layout(layout, discount, span, _given_start(log, layout, question.initial))
    counts = _counts_of(problem, log, row, noisy=facts.noisy_rewards)
    starts = count_starts(Counts(1, len(log.agents)), log.state[log.step == 0])
    uncounted = None
    if log.counted is not None:
        if facts.fixed_rewards and not facts.noisy_rewards:  # the counts cannot see these steps' rewards
            check_fixed_rewards(log, span, by_step=layout.layers > 1)
        steps = Transitions(row, log.next_state, log.rewards).where(~log.counted)
        uncounted = Uncounted(steps, log.step[~log.counted] == log.horizon - 1)
    empirical = EmpiricalGame(
        problem,
        counts,
        question.ball,
        question.equilibrium,
        facts,
        starts,
        True,
        *_caveats(log, question),
        uncounted=uncounted,
        actions_declared=question.actions is not None,
    )
    if "terminated" in log.columns or empirical.tried.reshape(-1, layout.layers).any(axis=1).all():
        return empirical
    # A state in which nobody acted may be an unmarked ending, and those pay 0.
    unmarked = "The log has no terminated column, so no state is known to end an episode."
    problem = replace(problem, reward_range=problem.player_range(with_zero=True))
    return replace(empirical, problem=problem, assumptions=(*empirical.assumptions, unmarked), unmarked_endings=True)


def _caveats(log: Log, question: Question) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The assumptions that a log adds, and the conditions."""
    facts = question.facts
    assumptions: list[str] = [FAIR_LOG]
    conditions = []
    if log.stream and question.initial is None:
        conditions.append(f"play starts in state {log.states[log.state[0]]!r}, as the log does")
    if log.terminal.any() and (unknown := np.count_nonzero((log.next_state < 0) & (log.step < log.step.max()))):
        conditions.append(f"the {unknown:,} steps with no next state are like the others")
    if question.actions is None:
        assumptions.append(_LOGGED_ACTIONS)
        conditions.append("only logged actions are legal")
    if "terminated" not in log.columns and log.cut_short and not log.stream:
        assumptions.append("The log has no terminated column, so episodes that stop early are taken as cut short.")
        conditions.append("the episodes that stop early were cut short and did not end")
    # Without noise, their rewards tell such outcomes apart, which is enough for a ball that goes by values alone.
    merging_matters = (facts.noisy_rewards and not facts.fixed_rewards) or not question.ball.depends_on_values_alone
    if merging_matters and question.ball.radius != 0.0 and _has_unnamed_endings(log):
        hidden = "next states that the log leaves empty"
        alone = question.ball.depends_on_values_alone
        conditions.append(f"the worst case does not shift among {hidden}" if alone else f"the {hidden} are one state")
    return tuple(assumptions), tuple(conditions)


def _has_unnamed_endings(log: Log) -> bool:
    """Whether some step that is counted has an empty next state."""
    return int(log.columns["next_state"].isna().sum()) > int(np.count_nonzero(log.next_state < 0))


def _counts_of(problem: Problem, log: Log, row: Ints, *, noisy: bool) -> Counts:
    counted = log.with_outcomes()
    row = row if log.counted is None else row[log.counted]
    return tested_counts(problem, counted, row, counted.next_state, counted.rewards, noisy=noisy)


def _given_start(log: Log, layout: Layout, initial: Any) -> Floats | None:
    """The start distribution, unless it is to be estimated. A stream has only one start."""
    if initial is None:
        return start_distribution(layout, {log.states[log.state[0]]: 1.0}) if log.stream else None
    try:
        return start_distribution(layout, initial)
    except UnknownStateError as error:
        raise DrmgError(Argument.bare("initial"), " must name states of the log, but ", error) from None


def _with_unknown_next_state(log: Log) -> Log:
    """A state met only at the horizon keeps its rewards, and leads to a state of which nothing is known."""
    if log.counted is None:
        return log
    kept = (log.step == log.horizon - 1) & ~np.isin(log.state, log.state[log.counted])
    if not kept.any():
        return log
    states = (*log.states, unused_label("unknown", log.states))
    next_state = indices(np.where(kept & (log.next_state < 0), len(log.states), log.next_state))
    terminal = np.append(log.terminal, False)
    return replace(log, states=states, terminal=terminal, next_state=next_state, counted=log.counted | kept)


def game_from_log(
    table: Table,
    horizon: int,
    actions: Any,
    initial: Any,
    discount: float,
    fixed_rewards: bool | None,
    *,
    noisy: bool,
    shared: bool,
    name: str,
) -> MarkovGame:
    """`MarkovGame.from_log`."""
    with naming_source(frame := as_frame(table)):
        log = log_from_table(frame, horizon, shared=flag("stationary", shared), listed=listed_labels(actions))
        log = _with_unknown_next_state(log)
        layout = layout_of(log, menus_of(log, actions), stationary=shared)
        problem = Problem.of_layout(layout, 1.0, np.array([log.rewards.min(axis=0), log.rewards.max(axis=0)]))
        row = rows_in(layout, log, log.state, log.actions)
        counts = _counts_of(problem, log, row, noisy=flag("noisy_rewards", noisy))
    start = _given_start(log, layout, initial)
    if start is None:
        start = start_frequencies(problem, count_starts(Counts(1, len(log.agents)), log.state[log.step == 0]))
    owner, position = counts.outcomes(layout.row_count)
    seen = counts.tally.rows
    return MarkovGame.from_rows(
        layout,
        starts_of(np.bincount(owner, minlength=layout.row_count)),
        seen.next_state[position],
        seen.weight[position] / counts.visits[owner],
        seen.reward[position],
        initial=start,
        discount=discount,
        name=name,
        fixed_rewards=fixed_rewards,
        estimated_from=f"{counts.samples:,} logged steps",
        draws=ints(counts.visits),
    )
