"""Robust Q-learning, as an algorithm of your own. own_algorithms_sweep.py compares it with the built-in ones."""

import numpy as np

import drmg


class RobustQ(drmg.Algorithm):
    """Q moves towards the ball's worst case of the outcomes seen so far. Play is an equilibrium of Q, or random."""

    shares_counts = False  # each step keeps its own data; reports say so

    def __init__(self, task, *, exploration=0.3):
        super().__init__(task)
        self.exploration = exploration
        self.q = {}  # (step, state): an array (agents, A1..Am)
        self.cells = {}  # (step, state): each joint action's place in that array
        self.plays = {}  # (step, state): each joint action's probability
        self.seen = {}  # (step, state, joint action): how often each (next state, rewards) followed
        self.values = [{} for _ in range(task.problem.horizon + 1)]  # for each step, state: one value an agent

    def choose(self, step, state, legal):
        node = step, state
        if node not in self.q:
            self.q[node] = np.zeros((len(legal), *map(len, legal)))
            cells = np.ndindex(*map(len, legal))
            self.cells[node] = {tuple(own[k] for own, k in zip(legal, cell, strict=True)): cell for cell in cells}
        explore = node not in self.plays or self.rng.random() < self.exploration
        actions = list(self.cells[node])
        return actions[self.rng.choice(len(actions), p=None if explore else list(self.plays[node].values()))]

    def learn(self, source, most):
        problem = self.task.problem
        for step, state, action, rewards, next_state, _ in reversed(list(source.play(self.choose))):
            seen = self.seen.setdefault((step, state, action), {})
            seen[next_state, tuple(rewards)] = seen.get((next_state, tuple(rewards)), 0) + 1
            ahead = self.values[step + 1]
            ahead.setdefault(next_state, np.zeros(len(rewards)))
            # A last outcome of probability 0, for balls that can move mass to the worst state.
            worst = np.min([paid for _, paid in seen], axis=0) + problem.discount * np.min([*ahead.values()], axis=0)
            returns = np.array([*(paid + problem.discount * ahead[reached] for reached, paid in seen), worst])
            counts = np.array([*seen.values(), 0])
            rate = (problem.horizon + 1) / (problem.horizon + counts.sum())
            q = self.q[step, state]
            cell = self.cells[step, state][action]
            for agent, radius in enumerate(self.task.ball.radii(problem.agents)):
                target = self.task.ball.with_radius(radius).worst_case(counts / counts.sum(), returns[:, agent]).value
                q[agent][cell] += rate * (target - q[agent][cell])
            joint = drmg.solve_stage(q, self.task.equilibrium).ravel()
            self.plays[step, state] = dict(zip(self.cells[step, state], joint, strict=True))
            self.values[step][state] = q.reshape(len(q), -1) @ joint

    @property
    def policy(self):
        return drmg.Policy.from_mapping(self.plays, agents=self.task.problem.agents, horizon=self.task.problem.horizon)
