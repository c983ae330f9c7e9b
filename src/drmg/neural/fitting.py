"""Fitted value iteration. Each round works out targets for a sample of steps, and then moves both networks to them."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from drmg.io.archive import array_in, require
from drmg.kernels.arrays import Flags, Floats, Ints, floats
from drmg.model.environment import steps_to_come
from drmg.model.errors import DrmgError, real_number
from drmg.model.network_policy import CLOCK, NetworkPolicy, Scaling
from drmg.model.vectors import JointActions
from drmg.neural.critic import Critic
from drmg.neural.floors import Floors
from drmg.neural.long_waits import drawn_for_replay, hurried_discount, is_long, later_errors
from drmg.neural.networks import Actor, Trunk, normalised_trunk, plain_trunk
from drmg.neural.stages import against, equilibria
from drmg.training.algorithm import Memory, Task
from drmg.training.steps import Steps

_UPDATES = 8
_BATCH = 256
_RATE = 2e-3
# Over a long horizon, this share of an action's advantage is added to its target.
_WIDENING = 0.5
# From a log, an agent takes no action that the logger took this much less often than its favourite there.
_UNUSUAL = 0.05
_HABIT_UPDATES = 500


class _Stages(NamedTuple):
    """Some states, as the networks see them now."""

    step: Ints
    vectors: Floats
    masks: Flags  # the actions to choose among
    inputs: Tensor
    allowed: Tensor  # (states, joint actions): the legal ones
    q_values: Floats  # (states, agents, joint actions)
    means: Floats  # the same at radius 0 for one step
    acting: Floats  # (states, joint actions): the actor's play


class Fitter:
    """It holds the networks. `steps` are all the data so far."""

    def __init__(
        self, task: Task, size: int, trunk: Trunk | None, device: Any, rng: np.random.Generator, fixed_rewards: bool
    ) -> None:
        problem = self._problem = task.problem
        self._task = task
        self._rng = rng
        self.joint_actions = JointActions(problem.actions)
        self.scaling = Scaling(np.zeros(size), np.ones(size), problem.horizon)
        self.masked = False
        self._habits: Actor | None = None
        self._discount = problem.discount
        self._fixed_rewards = fixed_rewards
        self._floors = Floors.unknown(len(problem.agents))
        # Normalised layers learn faster, but over a long horizon they blur the slight differences that matter.
        trunk = trunk or (plain_trunk if is_long(problem) else normalised_trunk)
        try:
            self._device = torch.empty(0, device=device).device
        except (RuntimeError, AssertionError, TypeError) as error:
            raise DrmgError(f"PyTorch cannot use the device {device!r}: {error}") from None
        with self._seeded():
            radii = task.ball.radii(problem.agents)
            self.critic = Critic(trunk, size + CLOCK, self.joint_actions, task.ball, radii)
            self._start(Actor(size + CLOCK, self.joint_actions))

    def _start(self, actor: Actor) -> None:
        self._actor = actor
        self._networks = nn.ModuleList([self.critic, actor]).to(self._device)
        self._optimizer = torch.optim.Adam(
            self._networks.parameters(), _RATE, fused=self._device.type in ("cpu", "cuda")
        )

    def policy(self) -> NetworkPolicy:
        return NetworkPolicy(self._problem.agents, self.joint_actions, self.scaling, self._actor.layers(), self.masked)

    def look_at(self, steps: Steps) -> None:
        """Set the scale of the inputs, and the discount."""
        sample = steps.state[:: 1 + len(steps.state) // 20_000]
        spread = sample.std(axis=0)
        # A number that has never changed must not swamp the others when it does.
        flat = spread <= 1e-9 * np.abs(sample).max(axis=0)
        spread = np.where(flat, np.maximum(np.abs(sample[0]), 1.0), np.maximum(spread, np.ptp(sample, axis=0) / 10))
        self.scaling = self.scaling._replace(centre=sample.mean(axis=0), spread=spread)
        self._discount = hurried_discount(self._problem, steps, deterministic=self.critic.deterministic)

    def keep_to_habits(self, steps: Steps) -> None:
        """Learn what the logger does. The Q-values of what it never does are guesses that nothing corrects."""
        with self._seeded():
            self._habits = Actor(len(self.scaling.centre) + CLOCK, self.joint_actions, together=False).to(self._device)
            optimizer = torch.optim.Adam(self._habits.parameters(), _RATE)
            for _ in range(_HABIT_UPDATES):
                batch = steps.where(self._rng.integers(len(steps.step), size=_BATCH))
                inputs = self._tensor(self.scaling.inputs(batch.step, batch.state))
                chances = self._habits(inputs, self._tensor(self.joint_actions.allowed(batch.mask)))
                optimizer.zero_grad()
                nn.functional.nll_loss(chances, self._tensor(batch.choice)).backward()  # type: ignore[no-untyped-call]
                optimizer.step()

    def fit(self, steps: Steps, rounds: int, pace: float) -> None:
        """`pace` is the share of the full learning rate."""
        self._optimizer.param_groups[0]["lr"] = _RATE * pace
        self.masked = not steps.mask.all()
        starts = np.flatnonzero(steps.step == 0)
        paid = np.array([steps.rewards.min(axis=0), steps.rewards.max(axis=0)])
        ending = steps.rewards[steps.terminated].min(axis=0) if steps.terminated.any() else None
        deterministic = self.critic.deterministic
        with self._seeded():
            for _ in range(rounds):
                sample = drawn_for_replay(
                    self._problem, steps, _UPDATES * _BATCH, self._rng, deterministic=deterministic
                )
                first = steps.where(self._rng.choice(starts, _BATCH // 2)) if len(starts) else sample.where(slice(1))
                self._round(sample, first, paid, ending)

    def _round(self, sample: Steps, first: Steps, paid: Floats, ending: Floats | None) -> None:
        """`paid` holds the lowest and highest rewards, and `ending` the lowest on entering a terminal state, if any."""
        going = ~sample.terminated & (sample.step + 1 < self._problem.horizon)
        # The actor learns in the next states, whose stages are solved anyway, and in some first ones.
        at = np.append(sample.step[going] + 1, first.step)
        vectors = np.vstack([sample.next_state[going], first.state])
        stages = self._stages(at, vectors, np.vstack([sample.next_mask[going], first.mask]))
        lasting = self._lasting_from(at)[:, None]
        low, high = paid if ending is None else (np.minimum(paid[0], 0), np.maximum(paid[1], 0))
        values = np.clip(self._values(stages), lasting * low, lasting * high)
        # No reward leads into a first state, so it gets the highest.
        entering = np.vstack([sample.rewards[going], np.tile(paid[1], (len(first.step), 1))])
        self._floors = Floors.among(entering, values / lasting, self._discount * lasting.mean(), paid[0], ending)
        targets = sample.rewards.copy()
        targets[going] += self._discount * values[: going.sum()]
        later = np.zeros_like(targets)
        if is_long(self._problem):
            # One action then matters less than the critic errs. This widens all of an agent's gaps in a state alike,
            # which changes no equilibrium and no value (advantage learning).
            now = self._stages(sample.step, sample.state, sample.mask)
            taken = np.arange(len(targets)), slice(None), sample.choice
            targets += _WIDENING * (now.q_values[taken] - self._values(now))
            later = later_errors(
                sample, targets - now.means[taken], now.acting[taken[0], sample.choice], self._discount
            )
        self._descend(sample, targets, later, stages)

    @torch.no_grad()
    def _stages(self, at: Ints, vectors: Floats, masks: Flags) -> _Stages:
        inputs = self._tensor(self.scaling.inputs(at, vectors))
        allowed = usual = self._tensor(self.joint_actions.allowed(masks))
        if self._habits is not None:
            masks = _usual_actions(self._habits(inputs, allowed).exp().cpu().numpy(), self.joint_actions)
            usual = self._tensor(self.joint_actions.allowed(masks))
        acting = self._actor(inputs, usual).exp().cpu().numpy()
        return _Stages(at, vectors, masks, inputs, allowed, *self.critic.q_values(inputs, self._floors_at(at)), acting)

    def _play(self, stages: _Stages) -> Floats:
        """What the actor should imitate."""
        return equilibria(stages.q_values, stages.masks, self.joint_actions, self._task.equilibrium)

    def _values(self, stages: _Stages) -> Floats:
        """Of the actor's own play. An equilibrium's would feed on the errors of the Q-values that it was chosen by."""
        return floats(np.einsum("sij,sj->si", stages.q_values, stages.acting))

    def _descend(self, sample: Steps, targets: Floats, later: Floats, stages: _Stages) -> None:
        self.critic.follow(self._tensor(targets + later))
        given = self.scaling.inputs(sample.step, sample.state), sample.choice, targets, later, sample.rewards
        order = self._rng.permutation(len(targets))  # the steps of a stretch are much alike
        batches = zip(*(torch.split(self._tensor(part[order]), _BATCH) for part in given), strict=True)
        inputs = stages.inputs
        play = self._tensor(self._play(stages))
        self._networks.train()
        for update, batch in enumerate(batches):
            own = slice(update % len(inputs), None, _UPDATES)
            chances = self._actor(inputs[own], stages.allowed[own])
            self._optimizer.zero_grad()
            (self.critic.loss(*batch) - (play[own] * chances).sum(dim=1).mean()).backward()
            self._optimizer.step()
        self._networks.eval()

    def penalties(self, steps: Steps) -> Floats:
        """(steps, agents): what the ball takes off each step's mean. Its sum along play gives the robust value."""
        parts = []
        for first in range(0, len(steps.step), 4096):
            part = steps.where(slice(first, first + 4096))
            inputs = self._tensor(self.scaling.inputs(part.step, part.state))
            robust, means = self.critic.q_values(inputs, self._floors_at(part.step), self._tensor(part.choice))
            parts.append((means - robust)[..., 0])
        return np.concatenate(parts)

    def _floors_at(self, at: Ints) -> tuple[Floats, Floats]:
        lasting = self._discount * self._lasting_from(at + 1)
        state = self._floors.worst_state(lasting)
        return state, np.full(state.shape, np.inf) if self._fixed_rewards else self._floors.worst_landing(lasting)

    def _lasting_from(self, at: Ints) -> Floats:
        lasting = steps_to_come(self._discount, self._problem.horizon)
        return floats(lasting[np.minimum(at, len(lasting) - 1)])

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array.astype(np.float32) if array.dtype == np.float64 else array, device=self._device)

    @contextmanager
    def _seeded(self) -> Iterator[None]:
        """PyTorch's own stream and threads are put back afterwards. Networks this small gain nothing from threads."""
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(int(self._rng.integers(2**62)))
                yield
        finally:
            torch.set_num_threads(threads)

    def memory(self) -> Memory:
        states = self._optimizer.state_dict()["state"]
        return {
            "networks": _arrays(self._networks.state_dict()),
            "optimizer": {str(number): _arrays(state) for number, state in states.items()},
            "centre": self.scaling.centre,
            "spread": self.scaling.spread,
            "floors": self._floors._asdict(),
            "masked": self.masked,
            "discount": self._discount,
            "deterministic": self.critic.deterministic,
        }

    def restore(self, saved: Memory) -> None:
        shapes = {name: tuple(each.shape) for name, each in self._networks.state_dict().items()}
        if shapes != {name: np.shape(each) for name, each in saved["networks"].items()}:
            raise DrmgError("cannot resume: the network has changed")
        self._networks.load_state_dict(_tensors(saved["networks"]))
        self._networks.eval()
        states = {int(number): _tensors(state) for number, state in saved["optimizer"].items()}
        sizes = [each.shape for each in self._networks.parameters()]
        fits = (each.shape in (sizes[number], ()) for number, state in states.items() for each in state.values())
        require(all(fits), "the optimizer does not fit the network")
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": states})
        centre, spread = (array_in(saved, name, float, self.scaling.centre.shape) for name in ("centre", "spread"))
        self.scaling = self.scaling._replace(centre=centre, spread=spread)
        self._floors = Floors._make(
            array_in(saved["floors"], name, float, each.shape) for name, each in self._floors._asdict().items()
        )
        self.masked = bool(saved["masked"])
        self._discount = real_number("discount", saved["discount"], 0.0, 1.0)
        self.critic.deterministic = bool(saved["deterministic"])


class Deviators(Fitter):
    """Each agent's best response to a fixed policy. Its actor plays every agent's deviation at once, independently."""

    def __init__(self, fitter: Fitter, rng: np.random.Generator) -> None:
        vars(self).update(vars(fitter))
        self._rng = rng
        self._fixed = fitter.policy()
        self.critic = copy.deepcopy(fitter.critic)
        with self._seeded():
            actor = Actor(len(self.scaling.centre) + CLOCK, self.joint_actions, together=False)
        actor.trunk.load_state_dict(fitter._actor.trunk.state_dict())
        self._start(actor)

    def _play(self, stages: _Stages) -> Floats:
        joint = self.joint_actions
        worth = np.split(np.where(stages.masks, self._worth(stages), -np.inf), joint.starts[1:-1], axis=1)
        best = joint.numbers(np.column_stack([own.argmax(axis=1) for own in worth]))
        return floats(best[:, None] == np.arange(joint.count))

    def _values(self, stages: _Stages) -> Floats:
        joint = self.joint_actions
        return floats(np.add.reduceat(self._worth(stages) * (stages.acting @ joint.parts.T), joint.starts[:-1], axis=1))

    def _worth(self, stages: _Stages) -> Floats:
        """(states, actions): of each agent's actions in turn, while the others keep to the policy."""
        play = self._fixed.chances(stages.step, stages.vectors, stages.masks)
        return np.hstack(against(stages.q_values, play, self.joint_actions))


def _usual_actions(habits: Floats, joint_actions: JointActions) -> Flags:
    """Masks, from the logger's play (states, joint actions)."""
    own = habits @ joint_actions.parts.T
    favourite = np.maximum.reduceat(own, joint_actions.starts[:-1], axis=1)
    return np.asarray(own >= _UNUSUAL * np.repeat(favourite, joint_actions.options, axis=1))


def _arrays(tensors: dict[str, Tensor]) -> dict[str, np.ndarray]:
    return {name: each.cpu().numpy().copy() for name, each in tensors.items()}


def _tensors(arrays: dict[str, np.ndarray]) -> dict[str, Tensor]:
    return {name: torch.tensor(each) for name, each in arrays.items()}
