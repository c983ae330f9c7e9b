"""Robust V-learning (Ma, Chen, Zou, Zhou): each agent learns by itself, helped by an oracle for σ."""

import math
from typing import NamedTuple

import numpy as np

from drmg.certificate.counts import Counts
from drmg.equilibria.swap_bandit import bear_loss, choose_play
from drmg.io.archive import array_in, require
from drmg.kernels.arrays import WIDTH, Floats, Ints, floats, ints, starts_of
from drmg.kernels.compiling import direct, kernel
from drmg.model import limits
from drmg.model.errors import DrmgError, flag, one_of, whole_number
from drmg.model.layout import Layout
from drmg.model.replay import ReplayPolicy, Visits
from drmg.model.rows import Rows, pick
from drmg.planning.confidence_sets import HIGH, LOW
from drmg.planning.row_values import value_rows
from drmg.planning.tabular import new_valuation
from drmg.planning.valuation import NextValues, new_row_scratch
from drmg.training.algorithm import NEVER, Algorithm, Memory, Result, Task
from drmg.training.draws import Draws, Outcomes
from drmg.training.history import by_agent
from drmg.training.run import Run

# Practical losses are scaled by the targets' noise, with this share of the reward range added so that one draw
# cannot bury an action. Then the practical implicit exploration, as a share of the theory's.
_LEAST_NOISE = 0.1
_EXPLORATION = 0.5
# The practical bonus, in units of the reward range times Aᵢ / √t.
_OPTIMISM = 0.03
_DRAWS_IN_A_CALL = 1 << 18
_BATCHES_IN_A_CALL = 64
_THEORY_FAILURE = 0.05


class _Step(NamedTuple):
    """What the agents hold for one step."""

    options: Ints  # (states, agents)
    limits: Floats  # (2, agents): the lowest and highest value
    visits: Floats  # (states,): t
    unclipped: Floats  # (states, agents): Ṽ
    values: Floats  # (states, agents): V
    mean: Floats  # (states, agents): of the targets y
    variance: Floats  # (states, agents): likewise
    losses: Floats  # (states, agents, most options, most options)
    play: Floats  # (states, agents, most options)


_LEARNED = ("visits", "unclipped", "values", "mean", "variance", "losses", "play")
# The states that a batch acted in at one step, the weight left to earlier batches there, and the play.
_Entry = tuple[Ints, Floats, Floats]


class _Constants(NamedTuple):
    theory: bool
    horizon: float
    scale: Floats  # (agents,): H times the range of rewards
    bonus: Floats  # (agents,): times Aᵢ / √t


class VLearning(Algorithm):
    """It is reviewed each time that the episodes have doubled. docs/algorithms.md gives the formulas."""

    needs_draws = True
    equilibria = ("cce", "ce")
    plans_by_budget = True
    shares_counts = False

    def __init__(
        self,
        task: Task,
        *,
        constants: str = "practical",
        oracle_samples: int | None = None,
        noisy_rewards: bool = False,
    ) -> None:
        super().__init__(task)
        layout = self._layout = task.problem.layout.with_individuals()
        horizon = layout.horizon
        states = len(layout.states)
        _, agents, widest = layout.menus.shape
        theory = one_of("constants", constants, ("practical", "theory")) == "theory"
        limits.refuse_past(
            limits.MOST_DENSE_ENTRIES, float(horizon) * states * agents * widest**2, "V-learning's losses"
        )
        self._extra_draws = None if task.ball.radii(layout.agents).any() else 0
        if oracle_samples is not None:
            self._extra_draws = whole_number("oracle_samples", oracle_samples, 0, _DRAWS_IN_A_CALL - 1)

        value_limits = task.problem.value_limits()
        span = np.maximum(np.ptp(value_limits[-2], axis=0), 1e-100)
        most_actions = np.maximum(layout.options.max(axis=0), 1.0)
        logarithm = np.log(float(agents) * task.budget * horizon * states * most_actions**2 / _THEORY_FAILURE)
        optimism = np.sqrt(horizon**3 * logarithm) if theory else _OPTIMISM
        self._constants = _Constants(theory, float(horizon), horizon * span, span * optimism)
        self._steps = [_new_step(layout, step, floats(value_limits[step])) for step in range(horizon)]
        self._aheads = [*(each.values for each in self._steps[1:]), np.zeros((states, agents))]
        self._oracle = _Oracle(task, layout, noisy=flag("noisy_rewards", noisy_rewards))
        self._keep = np.ones(states)
        self._advice = np.zeros((widest, widest))
        self._thresholds = np.cumsum(task.problem.start)
        self._entries: list[_Entry] = []  # one for each batch and step
        self._sizes: list[int] = []
        self._played = 0
        self.next_review = self._review_after(0)

    def learn(self, source: Draws, most: int) -> None:
        stop = self._played + most
        for _ in range(_BATCHES_IN_A_CALL):
            root = math.cbrt(self._played)
            draws = 1 + (3 + int(root / 2) if self._extra_draws is None else self._extra_draws)
            # Batches spare Python calls. Much larger ones, such as √k, make play circle around mixed equilibria.
            size = (
                1 if self._constants.theory else min(stop - self._played, max(4, int(root)), _DRAWS_IN_A_CALL // draws)
            )
            self._entries += self._play_batch(source, size, draws)
            self._sizes.append(size)
            self._played += size
            if self._played == stop:
                return

    def spent(self, episodes: int, samples: int) -> tuple[int, int]:
        return self._played, samples

    def review(self, spent: int) -> Result:
        self.next_review = self._review_after(spent)
        return self.result()

    def result(self) -> Result:
        if not self._sizes:
            raise DrmgError("v-learning has no policy before its first episodes are over")
        first = starts_of([len(entry[0]) for entry in self._entries])
        visits = Visits(first, *(np.concatenate(parts) for parts in zip(*self._entries, strict=True)))
        if self._constants.theory:
            start = np.append(self._sizes, 0) / self._played
        else:
            start = np.append(np.zeros(len(self._sizes)), 1.0)
        figures = by_agent("estimate", self._layout.agents, self.task.problem.start @ self._steps[0].values)
        return Result(ReplayPolicy(self._layout, visits, start), figures)

    def memory(self) -> Memory:
        """The entries are in the policy."""
        learned = {name: np.array([getattr(held, name) for held in self._steps]) for name in _LEARNED}
        return learned | {"rng": self.rng.bit_generator.state, "sizes": ints(self._sizes), "next": self.next_review}

    def restore(self, run: Run) -> None:
        memory = run.memory
        for name in _LEARNED:
            arrays = [getattr(held, name) for held in self._steps]
            for array, saved in zip(
                arrays, array_in(memory, name, float, (len(arrays), *arrays[0].shape)), strict=True
            ):
                array[...] = saved
        self.rng.bit_generator.state = memory["rng"]
        self._sizes = array_in(memory, "sizes", np.int64, (-1,), 1).tolist()
        self._played = sum(self._sizes)
        self.next_review = whole_number("next review", memory["next"], 1, NEVER)
        assert isinstance(run.policy, ReplayPolicy)
        first, *parts = run.policy.visits
        self._entries = list(zip(*(np.split(part, first[1:-1]) for part in parts), strict=True))
        require(len(self._entries) == len(self._sizes) * len(self._steps), "the batches do not fit the policy")

    def _review_after(self, played: int) -> int:
        budget = self.task.budget
        stops = (budget >> halvings for halvings in range(max(1, budget.bit_length() - 6)))
        return min((stop for stop in stops if stop > played), default=NEVER)

    def _play_batch(self, source: Draws, size: int, draws: int) -> list[_Entry]:
        entries = []
        here = ints(np.searchsorted(self._thresholds, self.rng.random(size) * self._thresholds[-1], side="right"))
        for step, held in enumerate(self._steps):
            here = here[held.options[here, 0] > 0]
            seen = np.empty(len(here), np.int64)
            kept = np.empty(len(here))
            play = held.play[here]
            found = 0
            if len(here):
                places = np.empty((len(here), held.options.shape[1]), np.int64)
                _choose_directly(held.options, held.play, here, self.rng.random(places.shape), places)
                drawn = source.of_places(step, here, places, draws)
                targets = self._oracle.targets(drawn, draws, self._aheads[step])
                found = _learn_directly(
                    held, self._constants, here, places, targets, self._keep, self._advice, seen, kept, play
                )
                here = ints(drawn[0][::draws])
            entries.append((seen[:found].copy(), kept[:found].copy(), play[:found].copy()))
        return entries


def _new_step(layout: Layout, step: int, bounds: Floats) -> _Step:
    nodes = layout.nodes_at(step)
    options = ints(layout.options[nodes])
    play = floats(layout.uniform_play(nodes))
    optimistic = floats(bounds[HIGH] * (options > 0))
    losses = np.zeros((*play.shape, play.shape[2]))
    mean, variance = np.zeros((2, *options.shape))
    return _Step(options, bounds, np.zeros(len(nodes)), optimistic.copy(), optimistic, mean, variance, losses, play)


class _Oracle:
    """σ̂: the worst case around the frequencies of a step's own outcome and some more draws of the same row."""

    def __init__(self, task: Task, layout: Layout, *, noisy: bool) -> None:
        agents = len(layout.agents)
        self._noisy = noisy
        valuation = new_valuation(layout, Counts(0, agents).rows(0), task.ball, task.problem.discount, own_rows=False)
        self._valuation = valuation._replace(owner=np.arange(agents))
        self._shape = (0, 0)
        self._value = direct(value_rows)
        # A KL ball never looks at the worst state.
        self._extremes = np.zeros((2, agents))
        self._nothing = np.zeros((0, 0))

    def targets(self, drawn: Outcomes, draws: int, ahead: Floats) -> Floats:
        """(agents, at least the episodes): y = σ̂(r + V)."""
        following, rewards = drawn
        count = len(following) // draws
        if draws != self._shape[1] or count > self._shape[0]:
            self._shape = (2 * count + WIDTH, draws)
            self._scratch = new_row_scratch(draws, rewards.shape[1])
            self._starts = np.arange(self._shape[0] + 1) * draws
            self._ones = np.ones(self._shape[0] * draws)
        rows = Rows(self._starts[:-1], self._starts[1:], following, self._ones, rewards)
        if self._noisy:
            counts = Counts(count, rewards.shape[1], noisy=True)
            counts.add(np.arange(count).repeat(draws), following, rewards)
            rows = counts.rows(count)
        groups = np.minimum(np.arange(count + -count % WIDTH), count - 1).reshape(-1, WIDTH)
        payoffs = np.empty((1, rewards.shape[1], groups.size))
        next_values = NextValues(0, ahead, self._extremes)
        self._value(self._valuation._replace(rows=rows), next_values, groups, self._scratch, payoffs, self._nothing)
        return np.asarray(payoffs[0])


@kernel
def _choose(options: Ints, play: Floats, states: Ints, uniforms: Floats, places: Ints) -> None:
    for episode, state in enumerate(states):
        for agent, count in enumerate(options[state]):
            places[episode, agent] = pick(play[state, agent], 0, count, uniforms[episode, agent])


@kernel
def _learn(
    held: _Step,
    constants: _Constants,
    states: Ints,
    places: Ints,
    targets: Floats,
    keep: Floats,
    advice: Floats,
    seen: Ints,
    kept: Floats,
    played: Floats,
) -> int:
    """Learn from one step of a batch. Returns how many entries it wrote to `seen`, `kept` and `played`.

    `keep` (states,) is scratch, all ones before and after.
    """
    horizon = constants.horizon
    found = 0
    for episode, state in enumerate(states):
        if keep[state] == 1.0:
            seen[found] = state
            found = found + 1
        visits = held.visits[state] = held.visits[state] + 1.0
        rate = (horizon + 1.0) / (horizon + visits)
        root = 1.0 / math.sqrt(visits)
        keep[state] *= 1.0 - rate
        for agent, count in enumerate(held.options[state]):
            target = targets[agent, episode]
            floor = math.sqrt(horizon * math.log(count)) * root
            if constants.theory:
                loss = held.limits[LOW, agent] + constants.scale[agent] - target
            else:
                # A loss measured from the running mean has far less variance than one measured from H.
                loss = (held.mean[state, agent] - target) * (visits > 1.0)
                floor = _EXPLORATION * floor
                held.mean[state, agent] += rate * (target - held.mean[state, agent])
                held.variance[state, agent] += rate * (loss * loss - held.variance[state, agent])
            bear_loss(
                held.losses[state, agent], held.play[state, agent], count, places[episode, agent], loss, rate, floor
            )
            optimistic = target + constants.bonus[agent] * count * root
            held.unclipped[state, agent] += rate * (optimistic - held.unclipped[state, agent])

    for entry, state in enumerate(seen[:found]):
        kept[entry] = keep[state]
        keep[state] = 1.0
        visits = held.visits[state]
        for agent, count in enumerate(held.options[state]):
            for place in range(played.shape[2]):
                played[entry, agent, place] = held.play[state, agent, place]
            held.values[state, agent] = min(held.unclipped[state, agent], held.limits[HIGH, agent])
            noise = math.sqrt(held.variance[state, agent] + (_LEAST_NOISE * constants.scale[agent] / horizon) ** 2)
            step_size = math.sqrt(horizon * math.log(count) / visits) * (horizon + visits) / (horizon + 1.0)
            step_size /= constants.scale[agent] if constants.theory else noise
            choose_play(held.losses[state, agent], count, step_size, advice, held.play[state, agent])
    return found


_choose_directly = direct(_choose)
_learn_directly = direct(_learn)
