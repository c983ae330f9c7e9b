"""Slow, plain answers to compare with. Nothing here imports the product."""

import itertools
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, linprog, minimize_scalar


def tv_by_lp(p, v, radius):
    """Minimise q·v with |q − p| ≤ t and Σt ≤ 2ρ."""
    n, eye = len(p), np.eye(len(p))
    bounds = np.block([[eye, -eye], [-eye, -eye], [np.zeros((1, n)), np.ones((1, n))]])
    total = np.r_[np.ones(n), np.zeros(n)][None]
    return linprog(np.r_[v, np.zeros(n)], A_ub=bounds, b_ub=np.r_[p, -p, 2 * radius], A_eq=total, b_eq=[1]).fun


def tv_by_dual(p, v, radius):
    return max(p @ np.minimum(v, x) - radius * (x - v.min()) for x in v)


def kl_by_root(p, v, radius):
    v, p = v[p > 0], p[p > 0]
    excess = (v - v.min()) / max(np.ptp(v), 1e-300)
    if radius >= -np.log(p[excess == 0].sum()) - 1e-13:
        return v.min()

    def tilted(log_tilt):
        q = p * np.exp(-np.exp(log_tilt) * excess)
        return q / q.sum()

    def divergence(log_tilt):
        q = tilted(log_tilt)
        return q[q > 0] @ np.log(q[q > 0] / p[q > 0])

    return tilted(brentq(lambda t: divergence(t) - radius, -40, 60, xtol=1e-14)) @ v


def chi_square_by_dual(p, v, radius):
    v, p = v[p > 0], p[p > 0]

    def dual(x):
        clipped = np.minimum(v, x)
        return p @ clipped - np.sqrt(radius * p @ (clipped - p @ clipped) ** 2)

    levels = np.unique(v)
    options = {"xatol": 1e-12}
    inside = [
        -minimize_scalar(lambda x: -dual(x), bounds=pair, method="bounded", options=options).fun
        for pair in itertools.pairwise(levels)
    ]
    return max([*inside, *map(dual, levels)])


def worst_value(kind, p, v, radius):
    """`v` may hold entries of probability 0, which only "tv" and "contamination" can reach."""
    if radius == 0:
        return p @ v
    if kind == "contamination":
        return (1 - radius) * p @ v + radius * v.min()
    if kind == "tv-nominal":
        return tv_by_dual(p[p > 0], v[p > 0], radius)
    return {"tv": tv_by_dual, "kl": kl_by_root, "chi2": chi_square_by_dual}[kind](p, v, radius)


def incentive_constraints(payoffs, notion, scale=np.ptp):
    """One line a deviation: what it gains in each joint action."""
    lines = []
    for agent, own in enumerate(payoffs):
        told = np.indices(own.shape)[agent]
        for action in range(own.shape[agent]):
            gain = np.take(own, [action], axis=agent) - own
            masks = [told == a for a in range(own.shape[agent])] if notion == "ce" else [True]
            lines += [(gain * mask).ravel() / max(scale(own), 1e-300) for mask in masks]
    return np.array(lines)


def best_welfare(payoffs, notion):
    lines, welfare = incentive_constraints(payoffs, notion), payoffs.sum(axis=0).ravel()
    scale = max(np.abs(welfare).max(), 1e-300)
    program = -welfare / scale, lines, np.zeros(len(lines)), np.ones((1, len(welfare))), [1]
    answer = linprog(*program)
    if answer.status:  # the HiGHS of older SciPy can fail in its presolve
        answer = linprog(*program, options={"presolve": False})
    return -answer.fun * scale


def stage_violation(payoffs, joint, notion, scale=np.ptp):
    """The largest fault in an answer, with gains as shares of each agent's range."""
    faults = [abs(joint.sum() - 1), -joint.min(), (incentive_constraints(payoffs, notion, scale) @ joint.ravel()).max()]
    if notion == "nash":
        product = np.ones(())
        for agent in range(joint.ndim):
            product = np.multiply.outer(product, joint.sum(axis=tuple(set(range(joint.ndim)) - {agent})))
        faults.append(np.abs(product - joint).max())
    return max(faults)


def evaluate(transitions, rewards, joint, kind, radii, notion, *, terminal=(), discount=1.0, legal=None):
    """Values and deviation values (agents, S) at step 0.

    transitions is (H, S, A1..Am, S), rewards (m, H, S, A1..Am, S) and joint (H, S, A1..Am).
    Mass that a ball moves earns its entry of `rewards`.
    """
    horizon, states, *actions = joint.shape
    values, deviations = np.zeros((2, len(actions), states))
    for agent, radius in enumerate(radii):
        for result, deviates in ((values, False), (deviations, True)):
            ahead = np.zeros(states)
            for step in reversed(range(horizon)):
                now = np.zeros(states)
                for state in sorted(set(range(states)) - set(terminal)):
                    payoff = np.zeros(actions)
                    for choice in np.ndindex(*actions):
                        p, r = transitions[step, state][choice], rewards[agent, step, state][choice]
                        payoff[choice] = worst_value(kind, p, r + discount * ahead, radius)
                    play = np.moveaxis(joint[step, state], agent, 0).reshape(actions[agent], -1)
                    table = play @ np.moveaxis(payoff, agent, 0).reshape(actions[agent], -1).T
                    allowed = table if legal is None else table[:, legal[agent][state]]
                    best = allowed.max(axis=1).sum() if notion == "ce" else allowed.sum(axis=0).max()
                    now[state] = best if deviates else np.trace(table)
                ahead = now
            result[agent] = ahead
    return values, deviations


def wasserstein_by_lp(p, v, distance, radius):
    """The lowest mean of `v` after a transport plan that costs at most `radius`, and where the mass then lies."""
    n = len(p)
    leaving = np.kron(np.eye(n), np.ones(n))
    answer = linprog(np.tile(v, n), A_ub=np.reshape(distance, (1, -1)), b_ub=[radius], A_eq=leaving, b_eq=p)
    return answer.fun, answer.x.reshape(n, n).sum(axis=0)


class Line(NamedTuple):
    """One line of a game table that has a step column."""

    step: int
    state: object
    joint_action: tuple
    next_state: object
    probability: float
    rewards: tuple


class Table:
    """A game as the lines that its user gave, with the rules for what moved mass earns."""

    def __init__(self, lines, fixed_rewards=None):
        self.lines = lines
        self.horizon = 1 + max(line.step for line in lines)
        self.states = {line.state for line in lines} | {line.next_state for line in lines}
        self.terminal = self.states - {line.state for line in lines}
        self.rows = defaultdict(list)
        self.arriving = defaultdict(list)
        for line in lines:
            self.rows[line[:3]].append(line)
            self.arriving[line.step, line.next_state].append(line)
        self.complete = all(
            {line.next_state for line in row} >= self.states_after(key[0]) for key, row in self.rows.items()
        )
        several = any(sum(line.probability > 0 for line in row) > 1 for row in self.rows.values())
        alike = all(len({line.rewards for line in row}) == 1 for row in self.rows.values())
        self.fixed_rewards = several and alike if fixed_rewards is None else fixed_rewards

    def states_after(self, step):
        if step + 1 == self.horizon:
            return self.states
        return self.terminal | {state for at, state, _ in self.rows if at == step + 1}

    def moved_reward(self, key, next_state, agent):
        row = self.rows[key]
        given = [line for line in row if line.next_state == next_state]
        if self.complete or any(line.probability == 0 for line in given):
            return min(line.rewards[agent] for line in given)
        row_lowest = min(line.rewards[agent] for line in row if line.probability > 0)
        if self.fixed_rewards:
            return row_lowest
        return min([row_lowest, *(line.rewards[agent] for line in self.arriving[key[0], next_state])])

    def uniform_values(self, agent, worst, discount=1.0):
        """Each state's value at step 0 under uniform play. `worst(key, p, v, next_states)` values one row.

        It sees the row's possible outcomes, and then moved mass at probability 0 for each state that exists.
        """
        ahead = dict.fromkeys(self.states, 0.0)
        for step in reversed(range(self.horizon)):
            found = defaultdict(list)
            targets = sorted(self.states_after(step))
            for key in [key for key in self.rows if key[0] == step]:
                outcomes = [(x.probability, x.rewards[agent], x.next_state) for x in self.rows[key] if x.probability]
                outcomes += [(0.0, self.moved_reward(key, target, agent), target) for target in targets]
                p, rewards, following = zip(*outcomes, strict=True)
                v = np.array(rewards) + discount * np.array([ahead[state] for state in following])
                found[key[1]].append(worst(key, np.array(p), v, following))
            ahead = {state: np.mean(own) for state, own in found.items()} | dict.fromkeys(self.terminal, 0.0)
        return ahead
