"""Fitted robust value iteration, for states that are continuous or too many to list.

A critic predicts the mean and some quantiles of reward + next value, for each joint action and agent. The ball turns
those into Q-values, the stage solver turns Q-values into play, and an actor learns to imitate that play.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from drmg.adapters.extras import optional
from drmg.certificate.facts import Facts
from drmg.certificate.statement import Certificate
from drmg.certificate.whole_episodes import has_dual
from drmg.kernels.arrays import Flags, Floats, Ints
from drmg.model.advice import NO_RANGE
from drmg.model.errors import DrmgError, flag, whole_number
from drmg.model.moved_mass import ROWS_OWN_REWARD
from drmg.model.network_policy import NetworkPolicy
from drmg.model.problem import Problem
from drmg.model.threads import one_blas_thread
from drmg.model.vectors import JointActions, drawn_from
from drmg.training.algorithm import NEVER, Algorithm, Memory, Result, Task
from drmg.training.batches import Batches
from drmg.training.run import Run
from drmg.training.steps import Steps, steps_from

if TYPE_CHECKING:
    from drmg.neural.fitting import Fitter


_USUAL_STEPS = 50_000
# A run has this many rounds of fitting, unless a round would then have too few or too many new steps.
_ROUNDS = 600
_STEPS_A_ROUND = (20, 80)
# The shares of the budget that are played at random, and over which exploration then falls to its least.
_AT_RANDOM = 0.02
_EXPLORING = 0.15
# To the end, each agent takes another action than the actor's this often. In a long episode it does so only a few
# times, or play would never get as far as the policy does.
_STRAYING = 0.3
_STRAYS_AN_EPISODE = 10
_LATEST_STEPS = 1000
_LEAST_PACE = 0.1
# The scale of the inputs is set anew after this many rounds.
_ROUNDS_A_LOOK = 20
# By default the evidence takes this share of learning's steps, and best responses this share of its rounds.
_EVIDENCE = 0.15
_FEWEST_EPISODES = 30


class _Fitting(Algorithm):
    takes_vectors = True
    equilibria = ("cce", "ce")
    shares_counts = None

    def __init__(self, task: Task, network: Any, device: Any, fixed_rewards: bool) -> None:
        super().__init__(task)
        optional("torch")
        if not task.ball.depends_on_values_alone:
            raise DrmgError(
                f"a network sees only a step's values, so it needs a ball such as TV or KL, not {task.ball!r}"
            )
        if network is not None and not callable(network):
            raise DrmgError("network must be a function from the number of inputs to a torch.nn.Module")
        task.ball.radii(task.problem.agents)
        moved = task.problem.moved_rewards
        if moved is not None and len(moved.next_state):
            raise DrmgError(
                "this game lists rewards for moves of probability 0, and a network that only plays cannot learn "
                "those. Use the default learner or drmg.solve, or a ball that stays on the support"
            )
        self._fixed_rewards = flag("fixed_rewards", fixed_rewards) or moved is ROWS_OWN_REWARD
        self._network = network
        self._device = device
        self._joint_actions = JointActions(task.problem.actions)
        self._fitter: Fitter | None = None

    def _fitter_for(self, steps: Steps) -> Fitter:
        from drmg.neural.fitting import Fitter  # PyTorch is optional

        settings = self._network, self._device, self.rng, self._fixed_rewards
        self._fitter = self._fitter or Fitter(self.task, steps.state.shape[1], *settings)
        return self._fitter

    @property
    def policy(self) -> NetworkPolicy:
        if self._fitter is None:
            raise DrmgError("there is no policy before the first episode has ended")
        return self._fitter.policy()


class Fitted(_Fitting):
    """steps: stop after about this many steps of play. By default that is 50,000, unless `episodes` is given.

    evidence: the fresh episodes to play at the end, outside the budget, for the policy and for each agent's deviation.
        By default they take about a quarter as many steps as learning did. With 0, there is no evidence.
    network: a function from the number of inputs to a torch.nn.Module, which the critic gets its features from.
    device: where PyTorch works.
    fixed_rewards: rewards depend on the state and the actions alone, so mass that a ball moves earns the step's own.
    """

    plans_by_budget = True

    def __init__(
        self,
        task: Task,
        *,
        steps: int | None = None,
        evidence: int | None = None,
        network: Any = None,
        device: Any = "cpu",
        confidence: float = 0.95,
        fixed_rewards: bool = False,
        return_range: Any = None,
    ) -> None:
        super().__init__(task, network, device, fixed_rewards)
        usual = _USUAL_STEPS if task.budget == NEVER else NEVER
        self._most_steps = usual if steps is None else whole_number("steps", steps, 1)
        self._evidence = None if evidence is None else whole_number("evidence", evidence)
        if self._evidence == 1:
            raise DrmgError("evidence must be 0, or at least 2 episodes")
        self._facts = Facts(confidence, fixed_rewards=self._fixed_rewards, return_range=return_range)
        self._replay = _Replay()
        self._episodes = 0
        self._rounds = 0
        self._certificate: Certificate | None = None

    @classmethod
    def default_episodes(cls, problem: Problem, settings: Mapping[str, Any]) -> int:
        return NEVER

    @property
    def _progress(self) -> float:
        return min(1.0, max(self._episodes / self.task.budget, self._replay.size / self._most_steps))

    @one_blas_thread()
    def learn(self, source: Batches, most: int) -> None:
        policy = self.policy if self._progress > _AT_RANDOM else None
        exploration = self._exploration() if policy else np.ones(1)

        def choose(step: int, states: Floats, masks: Flags) -> Ints:
            return self._explore(policy.chances(step, states, masks) if policy else None, masks, exploration)

        played = source.play(choose, min(most, 1 + self._episodes))
        self._episodes += int(np.count_nonzero(played.step == 0))
        steps = self._replay.add(played)
        self.finished = self._replay.size >= self._most_steps
        fitter = self._fitter_for(steps)
        fitter.critic.deterministic = source.seems_deterministic and (fitter.critic.deterministic or not self._rounds)
        fewest, most = (self._replay.size // each for each in reversed(_STEPS_A_ROUND))
        due = min(max(int(self._progress * _ROUNDS), fewest), most) - self._rounds
        if due > 0 and self._progress > _AT_RANDOM:
            if not self._rounds or self._rounds % _ROUNDS_A_LOOK + due >= _ROUNDS_A_LOOK:
                fitter.look_at(steps)
            fitter.fit(steps, due, _pace(self._progress))
            self._rounds += due

    def _exploration(self) -> Floats:
        """(agents,): the chance of acting at random, which may by luck be the actor's own action."""
        starting = np.mean(self._replay.steps.step[-_LATEST_STEPS:] == 0)
        straying = min(_STRAYING, _STRAYS_AN_EPISODE * max(starting, 1 / _LATEST_STEPS))
        options = np.array(self._joint_actions.options)
        return np.asarray(np.maximum(1 - self._progress / _EXPLORING, straying * options / np.maximum(options - 1, 1)))

    def _explore(self, chances: Floats | None, masks: Flags, exploration: Floats) -> Ints:
        """Each agent strays on its own, since that is what a deviation is."""
        joint = self._joint_actions
        places = np.zeros((len(masks), len(joint.options)), np.int64)
        if chances is not None:
            places = joint.places[drawn_from(chances, self.rng)]
        straying = self.rng.random(places.shape) < exploration
        for agent in np.flatnonzero(straying.any(axis=0)).tolist():
            legal = masks[:, joint.starts[agent] : joint.starts[agent + 1]]
            places[:, agent] = np.where(straying[:, agent], drawn_from(legal, self.rng), places[:, agent])
        return joint.numbers(places)

    def review(self, spent: int) -> Result:
        result = self.result()
        self.next_review = spent + max(8, spent // 2)
        return result

    def result(self) -> Result:
        recent = self._recent_steps()
        problem = self.task.problem
        paid = recent.totals(recent.rewards, problem.discount).mean(axis=0)
        return Result(self.policy, {f"return_{agent}": own for agent, own in zip(problem.agents, paid, strict=True)})

    def _recent_steps(self) -> Steps:
        steps = self._replay.steps
        return steps.where(steps.episode >= 0.8 * self._episodes - 1)

    @one_blas_thread()
    def conclude(self, source: Batches) -> None:
        if self._evidence == 0 or self._fitter is None:
            return
        from drmg.neural.evidence import Trial  # PyTorch is optional

        usual = int(_EVIDENCE * self._replay.size * np.mean(self._recent_steps().step == 0))
        trial = Trial(self._fitter, self.task, self._facts, source, self._evidence or max(usual, _FEWEST_EPISODES))
        self._certificate = None if self.why_unproved() else trial.certificate()
        self.gains_found = trial.gains(self._replay.steps, math.ceil(_EVIDENCE * self._rounds))

    def why_unproved(self) -> str:
        if not has_dual(self.task.ball):
            return "There is no guarantee, since whole episodes bound values only under the built-in balls."
        return NO_RANGE if self.task.problem.range_is_guessed else ""

    def certificate_of(self, result: Result) -> Certificate | None:
        return self._certificate

    def advice(self) -> str:
        ball = self.task.ball
        if not (self._fitter and self._fitter.critic.deterministic) or ball.may_leave_support or ball.radius == 0.0:
            return ""
        return (
            f"This environment seems deterministic, since no step showed any luck. {ball!r} only reweights what can "
            "happen, so here it does nothing, and the policy is the ordinary one. Add the noise that you fear to the "
            "environment, or use TV or contamination."
        )

    def memory(self) -> Memory:
        fitted = (
            {} if self._fitter is None else {"fitter": self._fitter.memory(), "steps": self._replay.steps._asdict()}
        )
        return fitted | {"rounds": self._rounds, "next_review": self.next_review, "rng": self.rng.bit_generator.state}

    def restore(self, run: Run) -> None:
        saved = run.memory
        if "fitter" in saved:
            steps = self._replay.add(steps_from(saved["steps"], self._joint_actions))
            self._episodes = int(np.count_nonzero(steps.step == 0))
            self._fitter_for(steps).restore(saved["fitter"])
        self.finished = self._replay.size >= self._most_steps
        self._rounds = whole_number("rounds", saved["rounds"])
        self.rng.bit_generator.state = saved["rng"]
        self.next_review = whole_number("next_review", saved["next_review"])


class FittedOffline(_Fitting):
    """rounds: how long to fit. `network`, `device` and `fixed_rewards` are those of the online learner."""

    access = "offline"

    def __init__(
        self,
        task: Task,
        *,
        rounds: int = _ROUNDS,
        network: Any = None,
        device: Any = "cpu",
        fixed_rewards: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__(task, network, device, fixed_rewards)
        self._rounds = whole_number("rounds", rounds, 1)
        self.rng = np.random.default_rng([whole_number("seed", seed), 1])

    @one_blas_thread()
    def learn(self, source: Steps, most: int) -> None:
        fitter = self._fitter_for(source)
        fitter.look_at(source)
        fitter.keep_to_habits(source)
        for done in range(self._rounds):
            fitter.fit(source, 1, _pace(done / self._rounds))

    def why_unproved(self) -> str:
        return (
            "There is no guarantee, since the policy was fitted to this log and its states do not repeat. To get one, "
            "let drmg.certify play the policy in a simulator or environment, or give it a log of the policy's own."
        )


def _pace(progress: float) -> float:
    """The share of the full learning rate, which falls in the last fifth."""
    return max(_LEAST_PACE, min(1.0, 5 - 5 * progress))


class _Replay:
    """All the steps so far, in arrays that double when they are full."""

    def __init__(self) -> None:
        self.size = 0
        self._room: Steps | None = None

    @property
    def steps(self) -> Steps:
        if self._room is None:
            raise DrmgError("there is no result before the first episode has ended")
        return self._room.where(slice(self.size))

    def add(self, more: Steps) -> Steps:
        stop = self.size + len(more.step)
        if self._room is None or stop > len(self._room.step):
            self._room = Steps._make(np.resize(part, (2 * stop, *part.shape[1:])) for part in self._room or more)
        for room, part in zip(self._room, more, strict=True):
            room[self.size : stop] = part
        self.size = stop
        return self.steps
