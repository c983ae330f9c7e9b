"""RTZ-VI-LCB (Li and others): robust value iteration on a log, with a Bernstein penalty.

From an earlier version of the paper: the penalty β, the two-agent recursion, and the thinning of the log.

Reconstructed: the constant C, which it leaves open, is 1.

Changed: β adds its two terms where the paper takes the larger, and its variance includes the reward. The form for
many agents subtracts β, where the printed one adds it and so prefers actions that the log lacks.
"""

import math
from dataclasses import replace

import numpy as np

from drmg.certificate.counts import Counts
from drmg.certificate.empirical_game import EmpiricalGame
from drmg.certificate.logged import Logged
from drmg.equilibria.stage import NASH
from drmg.kernels.arrays import Floats, Ints, floats, ints, starts_of
from drmg.model.errors import DrmgError, one_of
from drmg.model.layout import Layout
from drmg.model.policy import Entries, Policy
from drmg.model.rows import Rows
from drmg.planning.backward import FOLLOW
from drmg.planning.passes import full_pass, new_decision, new_valuation, row_payoffs
from drmg.planning.valuation import (
    BONUS_TERMS,
    LOWER,
    PER_DEVIATION,
    PER_SURPRISE,
    PER_VISIT,
    UPPER,
    WITH_BONUS,
    NextValues,
    Valuation,
)
from drmg.training.pessimism import favouring_visits
from drmg.uncertainty.contamination import Contamination


def rtz_vi_lcb(logged: Logged, *, constants: str = "practical", zero_sum: bool = False) -> Policy:
    """An equilibrium of Q = σ(P̂, r + V) − β, with β = √(Var / N) + 2 (the range of conceivable values) / N.

    constants="theory" thins the log, and uses β = √(L Var / N) + 2 H L / N with L = log(K H / δ) for K episodes.
    zero_sum=True is the paper's form for two agents: each holds down the other's optimistic robust value. With a
    positive radius the game is no longer zero-sum, so that form's gap need not go to 0.
    """
    empirical, log = logged.empirical, logged.log
    bonus = np.zeros((len(log.agents), BONUS_TERMS))
    if one_of("constants", constants, ("practical", "theory")) == "theory":
        logarithm = math.log(log.episodes * log.horizon / (1 - empirical.facts.confidence))
        bonus[:, PER_DEVIATION] = math.sqrt(logarithm)
        bonus[:, PER_VISIT] = 2 * logarithm * empirical.problem.return_range
        empirical = replace(empirical, counts=thinned(logged))
    else:
        bonus[:, PER_DEVIATION], bonus[:, PER_SURPRISE] = 1.0, 2.0
    sets = favouring_visits(empirical, empirical.sets)
    valuation = empirical.valuation(method=WITH_BONUS, sides=[UPPER if zero_sum else LOWER], bonus=bonus, sets=sets)
    if not zero_sum:
        plan = full_pass(empirical.layout, valuation, new_decision(empirical.notion, [FOLLOW], solved_track=0))
        return Policy(empirical.layout, plan.support)
    if len(log.agents) != 2:
        raise DrmgError(f"zero_sum=True needs two agents, and the log has {len(log.agents)}")
    for entry in np.flatnonzero(np.abs(log.rewards.sum(axis=1)) > 1e-9 * np.abs(log.rewards).max())[:1]:
        log.refuse(entry, f"the rewards {log.rewards[entry].tolist()} do not sum to 0, which contradicts zero_sum=True")
    return _holding_down(empirical, valuation)


def thinned(logged: Logged) -> Counts:
    """Counts of the first half's steps, keeping as many at each step and state as the second half vouches for."""
    log, empirical = logged.log, logged.empirical
    cell, cells = ints(log.step) * len(log.states) + log.state, log.horizon * len(log.states)
    half = int(np.searchsorted(np.cumsum(~log.follows), log.episodes // 2, side="right"))
    others = np.bincount(cell[half:], minlength=cells)
    quota = others - 10 * np.sqrt(others * math.log(cells / (1 - empirical.facts.confidence)))
    order = np.argsort(cell[:half], kind="stable")
    rank = np.arange(1, half + 1) - starts_of(np.bincount(cell[:half], minlength=cells))[cell[order]]
    kept = order[rank <= quota[cell[order]]]
    counts = Counts(empirical.layout.row_count, len(log.agents), noisy=empirical.facts.noisy_rewards)
    counts.add(logged.row[kept], log.next_state[kept], log.rewards[kept])
    return counts


def _holding_down(empirical: EmpiricalGame, valuation: Valuation) -> Policy:
    """Each agent's optimistic values make a matrix game of their own, whose minimiser is the other agent."""
    layout, states = empirical.layout, np.arange(len(empirical.layout.states))
    # A log's legal actions are the same at every step.
    options = layout.options[:: layout.layers]
    legal = layout.legal[np.repeat(np.arange(len(layout.options)) % layout.layers == 0, layout.options.sum(axis=1))]
    stage = replace(layout, horizon=1, layers=1, options=options.copy(), legal=legal)
    state = np.repeat(states, stage.choices[0])
    choice = np.arange(stage.row_count) - stage.row_start[state]
    taken = stage.action_positions(state, choice)
    values, parts = np.zeros((len(states), 2)), []
    for step in reversed(range(layout.horizon)):
        next_values = NextValues(step, values, np.array([values.min(axis=0), values.max(axis=0)]))
        payoffs = row_payoffs(valuation, next_values, layout.rows_at(step, states))[0, :, : stage.row_count]
        values, chance = np.zeros_like(values), np.ones(stage.row_count)
        for agent, other in ((0, 1), (1, 0)):
            values[:, agent], joint = _matrix_games(stage, payoffs[agent], agent)
            own: Ints = state * len(layout.actions[other]) + taken[:, other]
            chance *= np.bincount(own, joint)[own]
        parts.append([part[chance > 0] for part in (np.full(len(state), step), state, choice, chance)])
    return Policy.from_entries(layout, Entries._make(map(np.concatenate, zip(*parts, strict=True))))


def _matrix_games(stage: Layout, payoff: Floats, maximiser: int) -> tuple[Floats, Floats]:
    """Each state's value, and each row's probability at a saddle point."""
    row, rewards = np.arange(len(payoff)), floats(np.outer(payoff, [-1, 1] if maximiser else [1, -1]))
    rows = Rows(row, row + 1, np.zeros(len(row), np.int32), np.ones(len(row)), rewards)
    plan = full_pass(stage, new_valuation(stage, rows, Contamination(0), 1.0), new_decision(NASH, [FOLLOW], 0))
    _, state, choice, probability = Policy(stage, plan.support).entries()
    return plan.values[0, :, maximiser], floats(np.bincount(stage.row_start[state] + choice, probability, len(row)))
