"""Robust V-learning (Ma, Chen, Zou, Zhou): each agent learns by itself, helped by an oracle for σ."""

import math
from typing import NamedTuple

import numpy as np

from drmg.certificate.counts import Counts
from drmg.equilibria.swap_bandit import bear_loss, choose_play
from drmg.kernels.arrays import Floats, Ints, floats, ints, starts_of
from drmg.kernels.compiling import direct, kernel
from drmg.kernels.lanes import WIDTH
from drmg.model import limits
from drmg.model.errors import flag, one_of, whole_number
from drmg.model.replay import ReplayPolicy, Visits
from drmg.model.rows import Rows, pick
from drmg.planning.confidence_sets import HIGH, LOW
from drmg.planning.passes import new_valuation
from drmg.planning.row_values import value_rows
from drmg.planning.valuation import NextValues, new_row_scratch
from drmg.training.course import Checkpoint, Course, Task
from drmg.training.history import by_agent
from drmg.training.sampling import Draws

# Practical losses are scaled by the targets' noise, with this share of the reward range added so that one draw
# cannot bury an action. Then the practical implicit exploration, as a share of the theory's.
_LEAST_NOISE, _EXPLORATION = 0.1, 0.5
# The practical bonus, in units of the reward range times Aᵢ / √t.
_OPTIMISM = 0.03
_DRAWS_IN_A_CALL = 1 << 18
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


class _Constants(NamedTuple):
    theory: bool
    horizon: float
    scale: Floats  # (agents,): H times the range of rewards
    bonus: Floats  # (agents,): times Aᵢ / √t


def v_learning(
    task: Task, *, constants: str = "practical", oracle_samples: int | None = None, noisy_rewards: bool = False
) -> Course:
    """Yields the result each time that the episodes have doubled. docs/algorithms.md gives the formulas."""
    task.refuse_target()
    task.require_notion("cce", "ce")
    theory = one_of("constants", constants, ("practical", "theory")) == "theory"
    extra = None if oracle_samples is None else whole_number("oracle_samples", oracle_samples, 0, _DRAWS_IN_A_CALL - 1)
    sampler, outline, rng = task.sampler, task.sampler.outline, task.sampler.learner_rng
    (_, agents, widest), horizon, states = outline.menus.shape, outline.frame.horizon, len(outline.frame.states)
    limits.refuse_past(limits.MOST_DENSE_ENTRIES, float(horizon) * states * agents * widest**2, "V-learning's losses")
    if extra is None and not task.ball.radii(outline.agents).any():
        extra = 0

    span = np.maximum(np.ptp(sampler.value_limits()[-2], axis=0), 1e-100)
    most_actions = np.maximum(outline.options.max(axis=0), 1.0)
    logarithm = np.log(float(agents) * task.budget * horizon * states * most_actions**2 / _THEORY_FAILURE)
    optimism = np.sqrt(horizon**3 * logarithm) if theory else _OPTIMISM
    chosen = _Constants(theory, float(horizon), horizon * span, span * optimism)
    steps = [_new_step(task, step) for step in range(horizon)]
    aheads = [*(each.values for each in steps[1:]), np.zeros((states, agents))]
    oracle, choose, learn = (_Oracle(task, noisy=flag("noisy_rewards", noisy_rewards)), direct(_choose), direct(_learn))
    keep, advice, thresholds = np.ones(states), np.zeros((widest, widest)), np.cumsum(sampler.initial)
    entries: list[tuple[Ints, Floats, Floats]] = []
    sizes, played = [], 0

    for stop in sorted({task.budget >> halvings for halvings in range(max(1, task.budget.bit_length() - 6))}):
        while played < stop:
            draws = 1 + (3 + int(math.cbrt(played) / 2) if extra is None else extra)
            # Batches spare Python calls. Much larger ones, such as √k, make play circle around mixed equilibria.
            size = 1 if theory else min(stop - played, max(4, int(math.cbrt(played))), _DRAWS_IN_A_CALL // draws)
            here = ints(np.searchsorted(thresholds, rng.random(size) * thresholds[-1], side="right"))
            for step, held in enumerate(steps):
                here = here[held.options[here, 0] > 0]
                seen, kept, play = np.empty(len(here), np.int64), np.empty(len(here)), held.play[here]
                found = 0
                if len(here):
                    places = np.empty((len(here), agents), np.int64)
                    choose(held.options, held.play, here, rng.random(places.shape), places)
                    drawn = sampler.draw(step, here, places, draws)
                    targets = oracle.targets(drawn, draws, aheads[step])
                    found = learn(held, chosen, here, places, targets, keep, advice, seen, kept, play)
                    here = ints(drawn[0][::draws])
                entries.append((seen[:found].copy(), kept[:found].copy(), play[:found].copy()))
            sizes.append(size)
            played += size
            if len(sizes) % 64 == 0:
                yield played
        first = starts_of([len(entry[0]) for entry in entries])
        visits = Visits(first, *(np.concatenate(parts) for parts in zip(*entries, strict=True)))
        start = np.append(sizes, 0) / played if theory else np.append(np.zeros(len(sizes)), 1.0)
        figures = by_agent("estimate", outline.agents, sampler.initial @ steps[0].values)
        yield Checkpoint(ReplayPolicy(outline, visits, start), figures, played)


def _new_step(task: Task, step: int) -> _Step:
    outline, bounds = task.sampler.outline, floats(task.sampler.value_limits()[step])
    nodes = outline.nodes_at(step)
    options, play = ints(outline.options[nodes]), floats(outline.uniform_play(nodes))
    optimistic, losses = floats(bounds[HIGH] * (options > 0)), np.zeros((*play.shape, play.shape[2]))
    mean, variance = np.zeros((2, *options.shape))
    return _Step(options, bounds, np.zeros(len(nodes)), optimistic.copy(), optimistic, mean, variance, losses, play)


class _Oracle:
    """σ̂: the worst case around the frequencies of a step's own outcome and some more draws of the same row."""

    def __init__(self, task: Task, *, noisy: bool) -> None:
        outline, self._noisy, agents = task.sampler.outline, noisy, len(task.sampler.outline.agents)
        self._rows = Counts(0, agents).rows(0)
        alone = new_valuation(outline.frame, self._rows, task.ball.with_radius(0), task.sampler.discount)
        self._valuation = alone._replace(ball=task.ball.for_kernels(outline.agents), owner=np.arange(agents))
        self._shape, self._value = (0, 0), direct(value_rows)
        # A KL ball never looks at the worst state.
        self._extremes, self._nothing = np.zeros((2, agents)), np.zeros((0, 0))

    def targets(self, drawn: Draws, draws: int, ahead: Floats) -> Floats:
        """(agents, at least the episodes): y = σ̂(r + V)."""
        (following, rewards), count = drawn, len(drawn[0]) // draws
        if draws != self._shape[1] or count > self._shape[0]:
            self._shape, self._scratch = (2 * count + WIDTH, draws), new_row_scratch(draws, rewards.shape[1])
            self._starts, self._ones = np.arange(self._shape[0] + 1) * draws, np.ones(self._shape[0] * draws)
        rows = Rows(self._starts[:-1], self._starts[1:], following, self._ones, rewards)
        if self._noisy:
            counts = Counts(count, rewards.shape[1], noisy=True)
            counts.add(np.arange(count).repeat(draws), following, rewards)
            rows = counts.rows(count)
        groups = np.minimum(np.arange(count + -count % WIDTH), count - 1).reshape(-1, WIDTH)
        payoffs, next_values = np.empty((1, rewards.shape[1], groups.size)), NextValues(0, ahead, self._extremes)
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
    horizon, found = constants.horizon, 0
    for episode, state in enumerate(states):
        if keep[state] == 1.0:
            seen[found], found = state, found + 1
        visits = held.visits[state] = held.visits[state] + 1.0
        rate, root = (horizon + 1.0) / (horizon + visits), 1.0 / math.sqrt(visits)
        keep[state] *= 1.0 - rate
        for agent, count in enumerate(held.options[state]):
            target, floor = targets[agent, episode], math.sqrt(horizon * math.log(count)) * root
            if constants.theory:
                loss = held.limits[LOW, agent] + constants.scale[agent] - target
            else:
                # A loss measured from the running mean has far less variance than one measured from H.
                loss, floor = (held.mean[state, agent] - target) * (visits > 1.0), _EXPLORATION * floor
                held.mean[state, agent] += rate * (target - held.mean[state, agent])
                held.variance[state, agent] += rate * (loss * loss - held.variance[state, agent])
            bear_loss(
                held.losses[state, agent], held.play[state, agent], count, places[episode, agent], loss, rate, floor
            )
            optimistic = target + constants.bonus[agent] * count * root
            held.unclipped[state, agent] += rate * (optimistic - held.unclipped[state, agent])

    for entry, state in enumerate(seen[:found]):
        kept[entry], keep[state], visits = keep[state], 1.0, held.visits[state]
        for agent, count in enumerate(held.options[state]):
            for place in range(played.shape[2]):
                played[entry, agent, place] = held.play[state, agent, place]
            held.values[state, agent] = min(held.unclipped[state, agent], held.limits[HIGH, agent])
            noise = math.sqrt(held.variance[state, agent] + (_LEAST_NOISE * constants.scale[agent] / horizon) ** 2)
            step_size = math.sqrt(horizon * math.log(count) / visits) * (horizon + visits) / (horizon + 1.0)
            step_size /= constants.scale[agent] if constants.theory else noise
            choose_play(held.losses[state, agent], count, step_size, advice, held.play[state, agent])
    return found
