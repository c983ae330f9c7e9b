"""Draws from any state and joint action: all that a generative learner gets of a game or a simulator.

Like `simulation`, this is the harness. It alone holds the true game, and it counts every draw.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from drmg.kernels.arrays import Floats, Indices, Ints, ints
from drmg.kernels.compiling import direct, inline, kernel
from drmg.model.environment import Briefing, steps_to_come
from drmg.model.errors import DrmgError, whole_number
from drmg.model.game import MarkovGame
from drmg.model.outline import Outline
from drmg.model.rows import Rows, pick
from drmg.model.simulator import Simulator

# Next states (n,) and rewards (n, seats).
Draws = tuple[Indices, Floats]


class Sampler(ABC):
    """`briefing` and `draw_rows` serve learners with a row for each joint action, `outline` and `draw` the rest."""

    discount: float
    initial: Floats  # (states,)
    reward_range: Floats  # (2, seats)
    fixed_rewards: bool | None  # whether rewards depend on the state and the actions alone, if that is known

    def __init__(self, seed: int) -> None:
        self.samples = 0
        self._rng = np.random.default_rng([whole_number("seed", seed), 0])
        self.learner_rng = np.random.default_rng([int(seed), 1])

    @property
    @abstractmethod
    def problem(self) -> Briefing: ...

    @property
    @abstractmethod
    def outline(self) -> Outline: ...

    @abstractmethod
    def draw_rows(self, rows: Ints, amounts: Ints) -> Draws:
        """`amounts[k]` outcomes of each row `rows[k]` of the briefing's layout, in that order."""

    @abstractmethod
    def draw(self, step: int, states: Ints, places: Ints, repeats: int) -> Draws:
        """`repeats` outcomes in turn of each state and joint action. `places` is (n, agents): see `Outline`."""

    def value_limits(self) -> Floats:
        """(horizon + 1, 2, agents): the lowest and highest value that the reward range allows."""
        frame, (low, high) = self.outline.frame, self.reward_range
        lasting = steps_to_come(self.discount, frame.horizon)
        span = [np.minimum(low, 0), np.maximum(high, 0)] if frame.terminal.any() else [low, high]
        return np.asarray(lasting[:, None, None] * np.array(span))


def sampler_of(source: object, seed: int, ball_moves_mass: bool = False) -> Sampler:
    if isinstance(source, MarkovGame):
        return _GameSampler(source, seed, ball_moves_mass)
    if isinstance(source, Simulator):
        return _FunctionSampler(source, seed)
    raise DrmgError(
        f"this algorithm draws from states of its choice, so it needs a MarkovGame or a drmg.Simulator, not a "
        f"{type(source).__name__}; use drmg.load_game for a file or a name, and drmg.learn's default algorithm "
        "for an environment that can only be played"
    )


class _GameSampler(Sampler):
    def __init__(self, game: MarkovGame, seed: int, ball_moves_mass: bool) -> None:
        super().__init__(seed)
        self._rows, self._briefing = game.rows, Briefing.of(game, ball_moves_mass)
        self.discount, self.initial, self.reward_range = game.discount, game.initial, self._briefing.reward_range
        self.fixed_rewards = self._briefing.rewards is not None
        self._draw_joint = direct(_draw_joint)

    @property
    def problem(self) -> Briefing:
        return self._briefing

    @cached_property
    def outline(self) -> Outline:
        return Outline.of(self._briefing.layout)

    def draw_rows(self, rows: Ints, amounts: Ints) -> Draws:
        uniforms, following, rewards = self._room(int(amounts.sum()))
        _draw_rows(self._rows, ints(rows), ints(amounts), uniforms, following, rewards)
        return following, rewards

    def draw(self, step: int, states: Ints, places: Ints, repeats: int) -> Draws:
        layout, (uniforms, following, rewards) = self._briefing.layout, self._room(len(states) * repeats)
        nodes = states if layout.layers == 1 else layout.nodes(step, states)
        self._draw_joint(self._rows, layout.row_start, layout.options, nodes, places, uniforms, following, rewards)
        return following, rewards

    def _room(self, count: int) -> tuple[Floats, Indices, Floats]:
        self.samples += count
        return self._rng.random(count), np.empty(count, np.int32), np.empty((count, self._rows.reward.shape[1]))


class _FunctionSampler(Sampler):
    def __init__(self, simulator: Simulator, seed: int) -> None:
        super().__init__(seed)
        self._simulator, self.fixed_rewards = simulator, None
        self.discount, self.initial, self.reward_range = simulator.discount, simulator.initial, simulator.reward_range

    @cached_property
    def problem(self) -> Briefing:
        return Briefing(self.outline.layout, self.discount, self.reward_range, self.initial)

    @property
    def outline(self) -> Outline:
        return self._simulator.outline

    def draw_rows(self, rows: Ints, amounts: Ints) -> Draws:
        layout = self.problem.layout
        nodes = layout.node_of_row(rows)
        states, steps = np.divmod(nodes, layout.layers)
        positions = layout.action_positions(nodes, rows - layout.row_start[nodes])
        if layout.layers == 1:
            return self._call(0, states, positions, amounts)
        following, rewards = np.empty(amounts.sum(), np.int32), np.empty((amounts.sum(), len(layout.agents)))
        for step in np.unique(steps).tolist():
            now = steps == step
            drawn = np.repeat(now, amounts)
            following[drawn], rewards[drawn] = self._call(step, states[now], positions[now], amounts[now])
        return following, rewards

    def draw(self, step: int, states: Ints, places: Ints, repeats: int) -> Draws:
        outline = self.outline
        if not self._all_legal:
            places = outline.menus[outline.frame.nodes(step, states)[:, None], np.arange(places.shape[1]), places]
        return self._call(step, states, places, repeats)

    @cached_property
    def _all_legal(self) -> bool:
        options = self.outline.options
        return bool(((options == 0) | (options == [len(own) for own in self.outline.actions])).all())

    def _call(self, step: int, states: Ints, positions: Ints, amounts: Ints | int) -> Draws:
        states, positions = np.repeat(states, amounts), np.repeat(positions, amounts, axis=0)
        self.samples += len(states)
        return self._simulator.draw(step, states, positions, self._rng)


@kernel
def _draw_rows(rows: Rows, chosen: Ints, amounts: Ints, uniforms: Floats, following: Indices, rewards: Floats) -> None:
    first = 0
    for place, row in enumerate(chosen):
        _draw_from(rows, row, first, first + amounts[place], uniforms, following, rewards)
        first += amounts[place]


@kernel
def _draw_joint(
    rows: Rows,
    row_start: Ints,
    options: Ints,
    nodes: Ints,
    places: Ints,
    uniforms: Floats,
    following: Indices,
    rewards: Floats,
) -> None:
    repeats = len(uniforms) // len(nodes)
    for line, node in enumerate(nodes):
        choice = 0
        for agent in range(places.shape[1]):
            choice = choice * options[node, agent] + places[line, agent]
        _draw_from(rows, row_start[node] + choice, line * repeats, (line + 1) * repeats, uniforms, following, rewards)


@inline
def _draw_from(
    rows: Rows, row: int, first: int, stop: int, uniforms: Floats, following: Indices, rewards: Floats
) -> None:
    for draw in range(first, stop):
        outcome = pick(rows.weight, rows.start[row], rows.stop[row], uniforms[draw])
        following[draw] = rows.next_state[outcome]
        for seat in range(rewards.shape[1]):
            rewards[draw, seat] = rows.reward[outcome, seat]
