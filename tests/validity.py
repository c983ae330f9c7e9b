"""Runs that set a certificate beside the exact evaluator at every checkpoint. The benchmarks use these too."""

import numpy as np
from cases import awkward_game

import drmg
from drmg.model.environment import Observation


class Live:
    """A known game behind the live protocol, so that its states, start and rewards must be discovered."""

    def __init__(self, game, noise=0.0):
        self.game, self.noise = game, noise
        self.agents, self.actions, self.horizon, self.discount = game.agents, game.actions, game.horizon, game.discount
        rewards = np.append(game.reward, game.impossible.reward)
        self.reward_range = (rewards.min() - noise, rewards.max() + noise)

    def reset(self, seed):
        self.rng, self.time = np.random.default_rng(seed), 0
        return self._arrive(np.searchsorted(np.cumsum(self.game.initial)[:-1], self.rng.random(), "right"), ())

    def step(self, joint_action):
        game = self.game
        row = game.layout.row_start[self.node] + game.layout.choice_of(self.node, joint_action)
        first, stop = game.outcome_start[row : row + 2]
        outcome = first + np.searchsorted(np.cumsum(game.probability[first : stop - 1]), self.rng.random(), "right")
        self.time += 1
        return self._arrive(game.next_state[outcome], game.reward[outcome] + self.noise * self.rng.uniform(-1, 1))

    def _arrive(self, state, rewards):
        layout = self.game.layout
        self.node = layout.nodes(min(self.time, self.horizon - 1), int(state))
        ended = bool(layout.terminal[state])
        return Observation(
            layout.states[state], rewards, ended, legal=None if ended else layout.legal_actions(self.node)
        )


def small_arrays(seed, states=4, steps=()):
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.full(states, 0.7), (*steps, states, 2, 2))
    return transitions, rng.random((2, *steps, states, 2, 2))


def plain(seed):
    return drmg.load_game("random", seed=seed, terminal=seed % 2 == 0)


def catastrophe(seed):
    """The best-paid joint action in state 0 leads, once in a thousand, to a ruinous state."""
    transitions, rewards = small_arrays(seed)
    transitions[..., 3] = 0
    transitions /= transitions.sum(axis=-1, keepdims=True)
    transitions[0, 1, 1] = 0.999 * transitions[0, 1, 1] + [0, 0, 0, 0.001]
    transitions[3], rewards[:, 0, 1, 1], rewards[:, 3] = [0, 0, 0, 1], 1.5, -50
    return drmg.MarkovGame.from_arrays(transitions, rewards, horizon=4)


def support_shift(seed):
    """Play never reaches state 3, which is the worst, and from which only one joint action leads out."""
    transitions, rewards = small_arrays(seed)
    transitions[..., 3] = 0
    transitions /= transitions.sum(axis=-1, keepdims=True)
    transitions[3], rewards[:, 3] = [0, 0, 0, 1], -1
    transitions[3, seed % 2, seed // 2 % 2] = [1, 0, 0, 0]
    return drmg.MarkovGame.from_arrays(transitions, rewards, horizon=4)


def negative(seed):
    transitions, _ = small_arrays(seed)
    rewards = -np.random.default_rng([seed, 1]).random((2, 1, 4, 2, 2, 4))
    rewards[:, :, 3] = 0
    return drmg.MarkovGame.from_arrays(transitions, rewards, horizon=4, terminal=[3], initial=[0.5, 0.3, 0.2, 0])


def changing(seed):
    return drmg.MarkovGame.from_arrays(*small_arrays(seed, steps=(3,)), horizon=3)


def simulated(make, **settings):
    def checkpoints(seed, ball, notion, episodes):
        game = make(seed)
        run = drmg.learn(game, ball, equilibrium=notion, episodes=episodes, seed=seed, **settings)
        values, guarantees = (run.history[[f"{k}_{a}" for a in game.agents]].to_numpy() for k in ("value", "guarantee"))
        return zip(run.history.certificate, guarantees, run.history.gap, values, strict=True)

    return checkpoints


def stepped(make, noise=0.0, **settings):
    def checkpoints(seed, ball, notion, episodes):
        game = make(seed)
        live = Live(game, noise)
        learner = drmg.Learner(ball, live, equilibrium=notion, seed=seed, noisy_rewards=noise > 0, **settings)
        for episode in range(episodes // 20):
            seen = live.reset([seed, episode])
            learner.start(seen.state, seen.legal)
            while not learner.episode_over:
                seen = live.step(learner.act())
                learner.observe(seen.rewards, seen.state, terminated=seen.terminated, legal=seen.legal)
            if learner.episodes >= learner.next_review:
                assessment = learner.assess()
                proved = learner.certificate_of(assessment, target_gap=np.inf)
                check = drmg.evaluate(game, assessment.policy, ball, notion)
                yield proved.gap, proved.values, check.gap, check.values

    return checkpoints


SCENARIOS = {
    "reference family": simulated(plain),
    "reference family, min_probability": simulated(plain, min_probability=0.1),
    "reference family, objective regret": simulated(plain, objective="regret"),
    "rare catastrophe": simulated(catastrophe),
    "support shift": simulated(support_shift),
    "negative rewards that depend on the next state": simulated(negative),
    "dynamics that change with the step": simulated(changing),
    "every feature at random": simulated(lambda seed: awkward_game(seed).game),
    "live, noisy negative rewards, unknown start": stepped(negative, noise=0.3, states=4),
    "live, noisy fixed rewards, changing dynamics": stepped(changing, 0.1, fixed_rewards=True, stationary=False),
    "live, support shift": stepped(support_shift),
    "live, rare catastrophe": stepped(catastrophe, objective="regret"),
}


def ever_false(checkpoints):
    return any(gap > bound or (values < floors).any() for bound, floors, gap, values in checkpoints)


def shrink_sets(patch):
    """Make every confidence set a thousand times too small."""
    from drmg.certificate import confidence

    honest = confidence.slacks
    patch.setattr(confidence, "slacks", lambda rows, budget: honest(rows, budget) / 1000)
