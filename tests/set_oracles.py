"""Intervals, Wasserstein balls, scenarios, maximin and selection, by linear programs on dense arrays."""

import itertools

import numpy as np
from oracles import incentive_constraints
from scipy.optimize import linprog


def by_intervals(lower, upper, v):
    return linprog(v, A_eq=np.ones((1, len(v))), b_eq=[1], bounds=np.column_stack([lower, upper])).fun


def by_width(p, v, width):
    return by_intervals(np.maximum(p - width, 0), np.minimum(p + width, 1) * (p > 0), v)


def by_transport(p, earned, cost, radius):
    """`earned` and `cost` are (outcomes, destinations). A cost of inf forbids a move."""
    allowed = np.isfinite(cost).ravel()
    leaving = np.kron(np.eye(len(p)), np.ones(cost.shape[1]))[:, allowed]
    earned = np.broadcast_to(earned, cost.shape).ravel()[allowed]
    return linprog(earned, A_ub=cost.ravel()[None, allowed], b_ub=[radius], A_eq=leaving, b_eq=p).fun


def by_mixing(means):
    return linprog(means, A_eq=np.ones((1, len(means))), b_eq=[1]).fun


def matrix_value(payoffs):
    rows, columns = payoffs.shape
    below = np.column_stack([-payoffs.T, np.ones(columns)])
    bounds = [(0, None)] * rows + [(None, None)]
    return -linprog([0] * rows + [-1], below, np.zeros(columns), [[1] * rows + [0]], [1], bounds).fun


def values(case, worst, of_stage):
    """(agents, S) at step 0. `worst(step, row, v)` values a row, and `of_stage(step, state, agent, q)` a state."""
    horizon, states, *actions, _ = case.transitions.shape
    found = np.zeros((len(actions), states))
    for agent, step in itertools.product(range(len(actions)), reversed(range(horizon))):
        ahead = case.discount * found[agent]
        for state in sorted(set(range(states)) - set(case.terminal)):
            q = np.zeros(actions)
            for choice in itertools.product(*(np.flatnonzero(mask[state]) for mask in case.legal)):
                q[choice] = worst(step, (state, *choice), case.rewards[agent, step, state][choice] + ahead)
            found[agent, state] = of_stage(step, state, agent, q)
    return found


def following(joint):
    return lambda step, state, agent, q: (joint[step, state] * q).sum()


def _matrix(case, state, agent, table):
    legal = table[np.ix_(*(mask[state] for mask in case.legal))]
    return np.moveaxis(legal, agent, 0).reshape(legal.shape[agent], -1)


def securing(case, joint):
    def secured(step, state, agent, q):
        return (_matrix(case, state, agent, joint[step, state]).sum(axis=1) @ _matrix(case, state, agent, q)).min()

    return secured


def maximin(case):
    return lambda step, state, agent, q: matrix_value(_matrix(case, state, agent, q))


def best_weighted(payoffs, notion, weights):
    lines = incentive_constraints(payoffs, notion)
    total = np.asarray(weights) @ payoffs.reshape(len(payoffs), -1)
    return -linprog(-total, lines, np.zeros(len(lines)), np.ones((1, len(total))), [1], options={"presolve": False}).fun


def best_for_the_worst_off(payoffs, notion):
    lines = incentive_constraints(payoffs, notion)
    flat = payoffs.reshape(len(payoffs), -1)
    rows = flat.shape[1]
    below = np.block([[lines, np.zeros((len(lines), 1))], [-flat, np.ones((len(flat), 1))]])
    bounds = [(0, None)] * rows + [(None, None)]
    return -linprog([0] * rows + [-1], below, np.zeros(len(below)), [[1] * rows + [0]], [1], bounds).fun
