"""Robust Q-learning for any ball, as an algorithm of your own. own_algorithms_sweep.py compares it with others."""

import numpy as np

import drmg


class RobustQ(drmg.Algorithm):
    """Q moves towards the worst case of the outcomes seen so far. Play is an equilibrium of Q, or now and then random."""

    shares_counts = False  # each step keeps its own data; reports say so

    def __init__(self, task, *, exploration=0.3):
        super().__init__(task)
        self.exploration = exploration
        self.menus = {}  # (step, state): each agent's legal actions
        self.q = {}  # (step, state): an array (agents, A1..Am)
        self.joint = {}  # (step, state): an equilibrium of that Q
        self.seen = {}  # (step, state, joint action): how often each (next state, rewards) followed
        self.values = [{} for _ in range(task.problem.horizon + 1)]  # for each step, state: one value an agent

    def choose(self, step, state, legal):
        node = step, state
        if node not in self.q:
            self.menus[node] = legal
            self.q[node] = np.zeros((len(legal), *map(len, legal)))
            self.joint[node] = np.full(self.q[node].shape[1:], 1 / self.q[node][0].size)
        joint = self.joint[node]
        chances = (1 - self.exploration) * joint.ravel() + self.exploration / joint.size
        return self.labels(node, np.unravel_index(self.rng.choice(joint.size, p=chances), joint.shape))

    def learn(self, source, most):
        problem = self.task.problem
        for step, state, action, rewards, next_state, _ in reversed(list(source.play(self.choose))):
            node = step, state
            seen = self.seen.setdefault((*node, action), {})
            seen[next_state, tuple(rewards)] = seen.get((next_state, tuple(rewards)), 0) + 1
            ahead = self.values[step + 1]
            ahead.setdefault(next_state, np.zeros(len(rewards)))
            returns = [paid + problem.discount * ahead[reached] for reached, paid in seen]
            # A last outcome of probability 0, for balls that can move mass to the worst state.
            worst = np.min([paid for _, paid in seen], axis=0) + problem.discount * np.min([*ahead.values()], axis=0)
            counts = np.array([*seen.values(), 0])
            rate = (problem.horizon + 1) / (problem.horizon + counts.sum())
            cell = tuple(menu.index(own) for menu, own in zip(self.menus[node], action, strict=True))
            for agent, radius in enumerate(self.task.ball.radii(problem.agents)):
                ball = self.task.ball.with_radius(radius)
                target = ball.worst_case(counts / counts.sum(), np.array([*returns, worst])[:, agent]).value
                self.q[node][agent][cell] += rate * (target - self.q[node][agent][cell])
            self.joint[node] = drmg.solve_stage(self.q[node], self.task.equilibrium)
            self.values[step][state] = self.q[node].reshape(len(rewards), -1) @ self.joint[node].ravel()

    def labels(self, node, cell):
        return tuple(menu[position] for menu, position in zip(self.menus[node], cell, strict=True))

    @property
    def policy(self):
        plays = {
            node: {self.labels(node, cell): chance for cell, chance in np.ndenumerate(joint)}
            for node, joint in self.joint.items()
        }
        return drmg.Policy.from_mapping(plays, agents=self.task.problem.agents, horizon=self.task.problem.horizon)
