"""From a PettingZoo environment to a deployed policy. Needs `pip install "drmg[pettingzoo]"`.

Two couriers must cross an icy bridge that is one lane wide. drmg learns by playing, and never reads the rules below.
The policy is written to bridge_policy.csv in the current folder, read back, and run on a slipperier day.
"""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

import drmg
from drmg.adapters import from_pettingzoo

WAIT, WALK, RUN = range(3)
BANK, BRIDGE, ACROSS = range(3)
HORIZON = 6


class Bridge(ParallelEnv):
    """A step costs 0.1, and arriving pays 1. A runner crosses in one step or falls, and so do two who meet."""

    def __init__(self, ice=0.03):
        self.ice = ice
        self.metadata = {"name": "bridge"}
        self.possible_agents = ["east", "west"]
        self.rng = np.random.default_rng()
        self.actions = spaces.Discrete(3)
        self.observations = spaces.Dict(observation=spaces.Discrete(3), action_mask=spaces.MultiBinary(3))

    def action_space(self, agent):
        return self.actions

    def observation_space(self, agent):
        return self.observations

    def observe(self, agent):
        on_bank = self.place[agent] == BANK
        return {"observation": self.place[agent], "action_mask": np.array([on_bank, True, on_bank], np.int8)}

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents = list(self.possible_agents)
        self.steps = 0
        self.place = dict.fromkeys(self.agents, BANK)
        return {agent: self.observe(agent) for agent in self.agents}, {agent: {} for agent in self.agents}

    def step(self, actions):
        acting = self.agents
        self.steps = self.steps + 1
        crowded = sum(actions[agent] != WAIT for agent in acting) > 1
        rewards = {}
        terminations = {}
        for agent in acting:
            slips = actions[agent] == RUN and self.rng.random() < self.ice
            falls = slips or crowded
            self.place[agent] += actions[agent]
            terminations[agent] = falls or self.place[agent] == ACROSS
            rewards[agent] = -1.0 if falls else 1.0 if terminations[agent] else -0.1
        truncations = dict.fromkeys(acting, self.steps == HORIZON)
        self.agents = [agent for agent in acting if not (terminations[agent] or truncations[agent])]
        observations = {agent: self.observe(agent) for agent in acting}
        return observations, rewards, terminations, truncations, {agent: {} for agent in acting}


def connect(env):
    return from_pettingzoo(env, horizon=HORIZON, reward_range=(-1, 1))


def mean_returns(policy, env, episodes=2_000):
    """The deployed loop: observations to a state's key, the key to a joint action, and that to the environment."""
    live = connect(env)
    rng = np.random.default_rng(0)
    totals = dict.fromkeys(env.possible_agents, 0.0)
    for episode in range(episodes):
        observations, _ = env.reset(seed=episode)
        for step in range(HORIZON):
            joint = policy.act(step, live.key(observations, env.agents), rng, default=(WALK, WALK))
            observations, rewards, *_ = env.step(live.action_dict(joint, env.agents))
            for agent, reward in rewards.items():
                totals[agent] += reward / episodes
            if not env.agents:
                break
    return totals


def main():
    # The ball says that each outcome's odds may be off by 0.1, though nothing impossible becomes possible.
    # For such a ball, a floor on the odds of any outcome lets the certificate close.
    run = drmg.learn(connect(Bridge()), drmg.TV(0.1, support="nominal"), episodes=10_000, seed=0, min_probability=0.02)
    print(run.certificate.statement)
    run.policy.to_table().to_csv("bridge_policy.csv", index=False)

    policy = drmg.load_policy("bridge_policy.csv")
    results = {ice: mean_returns(policy, Bridge(ice)) for ice in (0.03, 0.13)}
    for ice, totals in results.items():
        print(f"Ice {ice}: " + ", ".join(f"{agent} earns {total:.3f}" for agent, total in totals.items()))
    return run, results


if __name__ == "__main__":
    main()
