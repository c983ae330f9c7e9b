"""What a log proves about anyone's policy: row by row and, where the policy was fixed before it, by whole episodes."""

from dataclasses import replace
from typing import Any

import numpy as np

from drmg.certificate.intervals import Estimate
from drmg.certificate.issuing import certificate_for, declared_conditions
from drmg.certificate.logged import Logged, Question, examine
from drmg.certificate.paths import Paths, check_fixed_rewards, own_paths
from drmg.certificate.ranges import return_limits
from drmg.certificate.standing import FRESH_PLAY, HELD_OUT, PLAYED
from drmg.certificate.statement import Certificate
from drmg.certificate.whole_episodes import EpisodeBounds, has_dual
from drmg.equilibria.stage import NASH, NOTIONS
from drmg.io.columns import naming_source
from drmg.io.log_table import Log
from drmg.kernels.arrays import Floats, floats
from drmg.model.environment import usual_length
from drmg.model.errors import Message, NotMarkovError, TooLargeError, one_of
from drmg.model.network_policy import NetworkPolicy
from drmg.model.policy import Policy, TabularPolicy
from drmg.model.problem import Problem
from drmg.planning.evaluation import refuse_correlation
from drmg.uncertainty.radii import RowRadii

# The share of 1 − confidence that whole episodes get. The rows' bounds already pay far more for their number.
_EPISODES_SHARE = 0.8
# In a log of this many steps, with half as many states or more, rows would look deterministic and prove nothing.
_SPARSE_STEPS = 100
_CONDITIONS = {
    HELD_OUT: "the policy was chosen without this log",
    PLAYED: "the policy was fixed before it played this log",
}
_FIXED_LENGTH = "The log's length was not chosen by looking at its results."
_IN_ORDER = (
    "If whoever chose the actions learned as they went, episodes are numbered in order of time and do not overlap."
)
_FRESH_EPISODES = "Episodes are independent draws from one distribution."


def certify_log(log: Log, policy: Any, question: Question, standing: int, seed: int = 0) -> Certificate:
    # A stream's stretches are not independent episodes, and those of a log do not begin at `initial`.
    own = standing >= PLAYED and not log.stream and question.initial is None
    # Episodes show what the others did, and not the worst that they could do.
    by_episodes = has_dual(question.ball) and not (question.equilibrium.lower() == "maximin" and len(log.agents) > 1)
    stands_alone = own and by_episodes and isinstance(policy, Policy)
    if stands_alone and isinstance(policy, NetworkPolicy):
        return _without_rows(log, policy, question, standing, seed, "a network's states are not listed")
    if stands_alone and 2 * len(log.states) > len(log.step) >= _SPARSE_STEPS:
        return _without_rows(log, policy, question, standing, seed, "the states hardly ever repeat")
    try:
        logged = examine(log, question, policy)
    except (NotMarkovError, TooLargeError) as error:
        if not stands_alone:
            raise
        return _without_rows(log, policy, question, standing, seed, Message(error))
    played = _checked(logged)
    empirical = logged.empirical
    if standing < HELD_OUT or not by_episodes:
        return certificate_for(empirical, played, standing=standing)

    values = (_by_first_steps if log.endless else _by_episodes)(logged, question, own, seed)
    empirical = replace(
        empirical,
        failure_share=1 - _EPISODES_SHARE,
        assumptions=(*empirical.assumptions, *_assumptions(standing, replayed=not own)),
        conditions=(*empirical.conditions, *_conditions(standing)),
    )
    return certificate_for(empirical, played, standing=standing, by_episodes=values)


def _by_episodes(logged: Logged, question: Question, own: bool, seed: int) -> Floats:
    played = _checked(logged)
    bounds = _episode_bounds(logged.log, logged.empirical.problem, question, seed)
    return bounds.of_own(_own_paths(logged.log, played)) if own else bounds.by_replay(logged, played)


def _by_first_steps(logged: Logged, question: Question, own: bool, seed: int) -> Floats:
    """With no horizon, whole episodes bound what the first steps earn, and later steps may earn the least."""
    question, later = _first_steps(logged.empirical.problem, question)
    first = examine(logged.log.cut_at(question.horizon), question, _checked(logged).lasting(question.horizon))
    return floats(_by_episodes(first, question, own, seed) + later[0])


def _first_steps(problem: Problem, question: Question) -> tuple[Question, Floats]:
    """The question about the first steps alone, and (2, agents) the least and the most that later ones add."""
    problem.refuse_unlimited_returns()
    steps = usual_length(problem.horizon, problem.discount)
    ball = question.ball
    if isinstance(ball.radius, RowRadii):
        ball = ball.with_radius(ball.radius.at_first_step())  # type: ignore[arg-type]
    # A range of returns says nothing of an episode's first steps alone.
    question = replace(question, ball=ball, horizon=steps, facts=replace(question.facts, return_range=None))
    return question, floats(problem.discount**steps * problem.effective_horizon * problem.player_range(with_zero=True))


def _checked(logged: Logged) -> TabularPolicy:
    """The policy that came with the log, once it is known to fit the notion of equilibrium."""
    assert logged.policy is not None
    if logged.empirical.notion == NASH:
        refuse_correlation(logged.policy)
    return logged.policy


def _episode_bounds(log: Log, problem: Problem, question: Question, seed: int) -> EpisodeBounds:
    failure = _EPISODES_SHARE * (1 - question.facts.confidence)
    return EpisodeBounds(log, problem, question.ball, question.facts, failure, seed)


def _own_paths(log: Log, policy: Policy | None) -> Paths:
    with naming_source(log.columns.frame):
        return own_paths(log, policy)


def _assumptions(standing: int, *, replayed: bool) -> list[str]:
    return [] if standing == FRESH_PLAY else [_FIXED_LENGTH, _IN_ORDER] if replayed else [_FIXED_LENGTH]


def _conditions(standing: int) -> list[str]:
    return [_CONDITIONS[standing]] if standing in _CONDITIONS else []


def _without_rows(log: Log, policy: Policy, question: Question, standing: int, seed: int, why: str) -> Certificate:
    """Only the values are bounded. That needs no list of states, and no state that holds all that matters."""
    actions = [own.labels for own in log.actions]
    problem = Problem.declared(log.agents, actions, log.horizon, question.reward_range, question.discount)
    # Only these two facts bear on whole episodes.
    facts = replace(question.facts, min_probability=None, states=None)
    limits = return_limits(problem, question.ball, facts, may_end=True)
    asked, first, later = replace(question, facts=facts), problem, np.zeros_like(limits)
    if log.endless:
        asked, later = _first_steps(problem, asked)
        log, first = log.cut_at(asked.horizon), replace(problem, horizon=asked.horizon)
    if facts.fixed_rewards and not facts.noisy_rewards:
        check_fixed_rewards(log, problem.reward_range, by_step=True)
    bounds = _episode_bounds(log, first, asked, seed)
    # A network speaks everywhere, and a log does not say which actions it had to choose from.
    trusted = isinstance(policy, NetworkPolicy) and (standing == FRESH_PLAY or policy.masked)
    paths = _own_paths(log, None if trusted else policy)
    values = np.maximum(bounds.of_own(paths) + later[0], limits[0])
    likely = bounds.estimate(paths)
    figures = np.clip([likely.values, likely.low + later[0], likely.high + later[1]], values, limits[1])
    return Certificate(
        float((limits[1] - values).max()),
        limits[1] - values,
        values,
        facts.confidence,
        log.agents,
        one_of("equilibrium", question.equilibrium, NOTIONS),
        repr(question.ball),
        (_FRESH_EPISODES, *_assumptions(standing, replayed=False)),
        Message("The values rest on whole episodes alone, and the data say nothing of deviations, because ", why, "."),
        (*_conditions(standing), *declared_conditions(problem, question.ball, facts)),
        limits=limits,
        estimator=Estimate(figures[0], figures[1], figures[2], np.nan, np.nan, np.nan),
    )
