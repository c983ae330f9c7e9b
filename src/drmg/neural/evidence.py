"""What fresh episodes show of a fitted policy. Only the guaranteed values are proved, and no network enters those."""

from dataclasses import replace

import numpy as np

from drmg.certificate.certifying import certify_log
from drmg.certificate.facts import Facts
from drmg.certificate.intervals import Interval, mean_of
from drmg.certificate.logged import Question
from drmg.certificate.standing import FRESH_PLAY
from drmg.certificate.statement import Certificate
from drmg.kernels.arrays import Flags, Floats, Ints, floats
from drmg.model.environment import usual_length
from drmg.model.vectors import drawn_from
from drmg.neural.fitting import Deviators, Fitter
from drmg.training.algorithm import Task
from drmg.training.batches import Batches
from drmg.training.steps import Steps

# Deviations play this share of the policy's episodes.
_DEVIATING = 0.25
_FEWEST_DEVIATING = 10


class Trial:
    """Episodes of the policy that `fitter` holds, with luck that learning never met."""

    def __init__(self, fitter: Fitter, task: Task, facts: Facts, source: Batches, episodes: int) -> None:
        self._fitter = fitter
        self._task = task
        self._facts = facts
        self._source = source
        self._policy = fitter.policy()
        self._rng = np.random.default_rng([task.seed, 3])
        self._steps = source.trial(self._follow, episodes)
        self._worth = self._robust_returns(self._steps, fitter)

    def certificate(self) -> Certificate:
        task, problem = self._task, self._task.problem
        question = Question(
            task.ball,
            self._facts,
            problem.horizon,
            problem.reward_range.T,
            equilibrium=task.equilibrium,
            discount=problem.discount,
        )
        log = question.log_from(self._steps.to_table(problem.agents, self._policy.joint_actions))
        proof = certify_log(log, self._policy, question, FRESH_PLAY, task.seed)
        # Episodes alone leave a range for the robust value, and the critic suggests where in it that lies.
        estimate = proof.estimate
        assert estimate is not None
        last = self._steps.terminated | (self._steps.step + 1 == usual_length(problem.horizon, problem.discount))
        whole = last.sum() == len(self._worth)  # an episode that was cut short has a sum that is too small
        likeliest = np.clip(self._worth.mean(axis=0), estimate.low, estimate.high) if whole else estimate.values
        conditions = (*problem.conditions, *proof.conditions)
        return replace(proof, conditions=conditions, estimator=replace(estimate, values=likeliest))

    def gains(self, replay: Steps, rounds: int) -> Interval:
        """Train each agent's best response on the steps so far, and play it against the others' policy."""
        deviators = Deviators(self._fitter, self._rng)
        for pace in (1.0, 0.5, 0.15):
            deviators.fit(replay, -(-rounds // 3), pace)
        responses = deviators.policy()
        joint = responses.joint_actions
        episodes = min(len(self._worth), max(_FEWEST_DEVIATING, int(_DEVIATING * len(self._worth))))
        gains = []
        for agent in range(len(joint.options)):

            def deviate(step: int, states: Floats, masks: Flags, agent: int = agent) -> Ints:
                places = joint.places[self._follow(step, states, masks)]
                places[:, agent] = joint.places[responses.chances(step, states, masks).argmax(axis=1), agent]
                return joint.numbers(places)

            worth = self._robust_returns(self._source.trial(deviate, episodes), deviators)
            gains.append(worth[:, agent] - self._worth[:episodes, agent])
        return mean_of(np.transpose(gains), self._facts.confidence)

    def _follow(self, step: int, states: Floats, masks: Flags) -> Ints:
        return drawn_from(self._policy.chances(step, states, masks), self._rng)

    def _robust_returns(self, steps: Steps, judge: Fitter) -> Floats:
        """(episodes, agents). Their mean is the robust value, as far as the critic knows what the ball takes."""
        return floats(steps.totals(steps.rewards - judge.penalties(steps), self._task.problem.discount))
