"""A game given as a function that draws steps from any state."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from drmg.kernels.arrays import Flags, Floats, Indices, Ints, floats, indices, ints, starts_of
from drmg.model import limits
from drmg.model.dense import legal_masks, terminal_flags
from drmg.model.environment import checked_reward_range, named_actions, rounding_of
from drmg.model.errors import Argument, ContradictionError, DrmgError, flag, real_number, whole_number
from drmg.model.game import MarkovGame, start_distribution
from drmg.model.labels import Label
from drmg.model.layout import Layout, Legal, check_size
from drmg.model.progress import ProgressLine
from drmg.model.rows import counted_outcomes
from drmg.model.rules import Actions, Rules, Terminal, place_of
from drmg.model.simulated import states_met
from drmg.model.step_function import Sampler, Step, StepFunction
from drmg.model.tabulating import Table, tabulate
from drmg.model.vectors import STATES_TO_TELL, are_continuous

# Draws from each row, to estimate a game and to find its states.
_DRAWS = 1000
_STEPS_TO_FIND_ACTIONS = 10_000
_DRAWS_TO_FIND_STATES = 30
_DRAWS_IN_A_CALL = 1 << 16


class UnlistedStateError(DrmgError):
    """A step led to a state that the search had missed. The simulator has since added it to its list."""


class Simulator:
    """A game whose steps can be drawn from any state. `Simulator.from_function` is the simplest way to make one.

    The constructor is for speed. It wraps `function(states, actions, rng) -> (next_states, rewards)`, which draws n
    independent steps at once. `states` is (n,) and `actions` is (n, agents), both as positions in the lists given
    here, and `rng` is a NumPy generator. `next_states` is (n,), again as positions, and
    `rewards` is (n, agents).

    states: how many there are, or their labels. actions: each agent's, by name or in order.
    reward_range: (lowest, highest), or one such pair an agent.
    initial: a state or a distribution; the first state by default.
    legal: one (states, actions) mask an agent.
    changing: the game changes with the step, which the function then takes as a fourth argument.
    """

    reward_range: Floats | None  # (2, agents), if it was declared

    fixed_rewards = False  # whether rewards are known to depend on the state and the actions alone

    def __init__(
        self,
        function: Callable[..., tuple[ArrayLike, ArrayLike]],
        *,
        states: int | Sequence[Label],
        actions: Mapping[str, Sequence[Label]] | Legal,
        horizon: int,
        reward_range: Any,
        initial: Any = None,
        terminal: Sequence[Label] = (),
        legal: Sequence[ArrayLike] | None = None,
        discount: float = 1.0,
        changing: bool = False,
    ) -> None:
        if not callable(function):
            raise DrmgError(f"a Simulator needs a function(states, actions, rng), not {function!r}")
        agents, listed = named_actions(actions)
        labels = _state_labels(states)
        horizon = check_size(horizon, len(labels), len(agents))
        for agent, own in zip(agents, listed, strict=True):
            if not own or len(set(own)) < len(own):
                raise DrmgError(f"agent {agent} needs at least one action, and none twice, not {own!r}")
        changing = flag("changing", changing)
        self._layout = Layout.from_masks(
            horizon=horizon,
            layers=horizon if changing else 1,
            states=labels,
            agents=agents,
            actions=listed,
            terminal=terminal_flags(labels, terminal),
            legal=_masks(legal, len(labels), listed),
        )
        if not self.layout.present.all():
            place = self.layout.describe_node(int(self.layout.present.argmin()))
            raise DrmgError(f"agent {agents[0]} has no legal action in {place}")
        self.function = function
        self.changing = changing
        self.agents = tuple(agents)
        self.horizon = horizon
        self.reward_range = checked_reward_range(reward_range, len(agents))
        self._initial = start_distribution(self.layout, initial)
        self.discount = real_number("discount", discount, 0.0, 1.0)

    @staticmethod
    def from_function(
        step: Step,
        *,
        initial: Any,
        actions: Actions,
        horizon: int,
        terminal: Terminal = (),
        final_reward: Callable[[Any], Any] | None = None,
        discount: float = 1.0,
        reward_range: Any = None,
        states: Iterable[Label] = (),
        max_states: int | None = None,
        progress: bool = True,
    ) -> Simulator:
        """A simulator from `step(state, joint_action, rng)`, which returns (next_state, rewards).

        The step should draw all its luck from `rng`, a NumPy generator. `reward_range` is the (lowest, highest) that
        any step could pay, and only a certificate needs it. The other arguments are as in `MarkovGame.from_function`.

        >>> def step(wear, joint_action, rng):
        ...     if joint_action == ("repair",):
        ...         return 0, -1.0
        ...     return min(wear + (rng.random() < 0.3), 3), 2.0 - wear
        >>> Simulator.from_function(step, initial=0, actions={"crew": ["run", "repair"]}, horizon=10).estimate(100)
        <MarkovGame game: 4 states, 2 actions, horizon 10; an estimate from 100 draws a row>
        """
        rules = Rules(initial, actions, horizon, terminal, final_reward, discount, states, max_states)
        return FunctionSimulator(step, rules, reward_range, progress)

    def estimate(
        self, draws: int = _DRAWS, seed: int = 0, *, fixed_rewards: bool | None = None, noisy_rewards: bool = False
    ) -> MarkovGame:
        """The game that the frequencies of `draws` steps from each row give, for `solve`, `evaluate` and `stress`.

        It lacks any outcome that was not drawn. `fixed_rewards` is as in `MarkovGame.from_table`. With
        `noisy_rewards`, each next state gets its mean rewards, so a ball cannot shift the noise.
        """
        draws = whole_number("draws", draws, 1, limits.MOST_TRANSITIONS)
        table = self._sampled(draws, whole_number("seed", seed), flag("noisy_rewards", noisy_rewards))
        return MarkovGame.from_rows(
            **table._asdict(),
            fixed_rewards=fixed_rewards,
            estimated_from=f"{draws:,} draws a row",
            draws=np.full(table.layout.row_count, draws),
        )

    @property
    def layout(self) -> Layout:
        return self._layout

    @property
    def declared_layout(self) -> Layout | None:
        """The layout if the user listed the states, so that there are surely no others."""
        return self._layout

    @property
    def initial(self) -> Floats:
        return self._initial

    @property
    def actions(self) -> Legal:
        return self.layout.actions

    @property
    def start(self) -> Mapping[Label, float]:
        return {self.layout.states[state]: self.initial[state] for state in np.flatnonzero(self.initial).tolist()}

    @property
    def changes_with_step(self) -> bool:
        return self.changing

    def with_reward_range(self, reward_range: Any) -> Simulator:
        """The same simulator with this declared range, unless that is None."""
        if reward_range is None:
            return self
        ranged = copy.copy(self)
        ranged.reward_range = checked_reward_range(reward_range, len(self.agents))
        return ranged

    def likely_reward_range(self) -> Floats:
        """(2, agents): the declared range, or else what the search for states saw."""
        assert self.reward_range is not None
        return self.reward_range

    def legal(self, step: int, state: Label) -> Legal | None:
        """Each agent's legal actions, or None for all."""
        return self.layout.legal_actions(self.layout.nodes(step, self.layout.position_to_act(step, state)))

    def step(
        self, step: int, state: Label, joint_action: tuple[Label, ...], rng: np.random.Generator
    ) -> tuple[Label, Sequence[float], bool]:
        """One draw, in labels: the next state, the rewards, and whether that state is terminal."""
        layout = self.layout
        positions = [own.find(action) for own, action in zip(layout.action_indices, joint_action, strict=True)]
        (following,), (rewards,) = self.draw(step, ints([layout.state_position(state)]), ints([positions]), rng)
        return layout.states[following], rewards.tolist(), bool(layout.terminal[following])

    def draw_rows(self, rows: Ints, amounts: Ints, rng: np.random.Generator) -> tuple[Indices, Floats]:
        """`amounts[k]` outcomes of each row `rows[k]`, in that order."""
        layout = self.layout
        nodes = layout.node_of_row(rows)
        states, steps = np.divmod(nodes, layout.layers)
        positions = layout.action_positions(nodes, rows - layout.row_start[nodes])
        if layout.layers == 1:
            return self.draw(0, np.repeat(states, amounts), np.repeat(positions, amounts, axis=0), rng)
        following = np.empty(amounts.sum(), np.int32)
        rewards = np.empty((amounts.sum(), len(layout.agents)))
        for step in np.unique(steps[amounts > 0]).tolist():
            now = np.where(steps == step, amounts, 0)
            drawn = np.repeat(steps == step, amounts)
            following[drawn], rewards[drawn] = self.draw(
                step, np.repeat(states, now), np.repeat(positions, now, 0), rng
            )
        return following, rewards

    def draw(self, step: int, states: Ints, actions: Ints, rng: np.random.Generator) -> tuple[Indices, Floats]:
        """One draw for each state and line of actions, all as positions in the layout."""
        following, rewards = self._call(step, states, actions, rng)
        if self.reward_range is None:
            return following, rewards
        low, high = self.reward_range
        # The first test is much quicker, and settles it where all agents share a range.
        if rewards.min() >= low.max() and rewards.max() <= high.min():
            return following, rewards
        below, above = rounding_of(self.reward_range)
        outside = ~((rewards >= low - below) & (rewards <= high + above))
        if outside.any():
            draw, agent = np.argwhere(outside)[0]
            raise ContradictionError(
                f"{self._describe(step, states[draw], actions[draw])} paid agent {self.agents[agent]} "
                f"{rewards[draw, agent]}, which contradicts ",
                Argument("reward_range", (low[agent], high[agent])),
            )
        return following, np.clip(rewards, low, high)

    def _sampled(self, draws: int, seed: int, noisy: bool) -> Table:
        layout = self.layout
        rng = np.random.default_rng([seed, 4])
        parts = []
        batch = max(1, _DRAWS_IN_A_CALL // draws)
        with ProgressLine(True) as progress:
            for first in range(0, layout.row_count, batch):
                rows = np.arange(first, min(first + batch, layout.row_count))
                following, rewards = self.draw_rows(rows, np.full(len(rows), draws), rng)
                parts.append(counted_outcomes(np.repeat(rows, draws), following, rewards, noisy=noisy))
                if time.monotonic() > progress.due:
                    progress.show(f"{rows[-1] + 1:,} of {layout.row_count:,} rows drawn")
        row, following, times, rewards = map(np.concatenate, zip(*parts, strict=True))
        return Table(
            layout, starts_of(np.bincount(row)), following, times / draws, rewards, self.initial, self.discount
        )

    def _call(self, step: int, states: Ints, actions: Ints, rng: np.random.Generator) -> tuple[Indices, Floats]:
        """Call the function, and check the form of what it gives."""
        answer = self.function(states.copy(), actions.copy(), rng, *([step] if self.changing else []))
        try:
            following, rewards = answer
            following = np.asarray(following)
            rewards = floats(rewards)
        except (TypeError, ValueError):
            raise DrmgError("the simulator must return two arrays of numbers, (next_states, rewards)") from None
        rewards = rewards[:, None] if rewards.ndim == 1 and actions.shape[1] == 1 else rewards
        if following.shape != states.shape or rewards.shape != actions.shape:
            raise DrmgError(
                f"the simulator returned next_states {following.shape} and rewards {rewards.shape}, "
                f"but they must be {states.shape} and {actions.shape}"
            )
        if following.dtype.kind not in "biu":
            raise DrmgError(f"the simulator's next_states must be integer positions, not {following.dtype}")
        count = len(self.initial)
        if following.min() < 0 or following.max() >= count:
            draw = np.flatnonzero((following < 0) | (following >= count))[0]
            raise DrmgError(
                f"{self._describe(step, states[draw], actions[draw])} gave the next state {following[draw]}, "
                f"but positions run from 0 to {count - 1}"
            )
        return indices(following), rewards

    def _describe(self, step: int, state: int, positions: Ints) -> str:
        joint = tuple(own[position] for own, position in zip(self.layout.actions, positions, strict=True))
        return f"in {self.layout.describe_node(self.layout.nodes(step, state))}, joint action {joint!r}, the simulator"

    def __repr__(self) -> str:
        return f"<Simulator: {len(self.initial):,} states, {len(self.layout.agents)} agents>"


class FunctionSimulator(Simulator):
    """It lists its states only for the jobs that need a list, so episodes can be played among countless states."""

    def __init__(self, step: Step, rules: Rules, reward_range: Any, progress: bool) -> None:
        self._rules = rules
        self._function = StepFunction(step, rules.agents)
        self._progress = progress
        self._missed: dict[tuple[Label, tuple[Label, ...]], list[tuple[float, Label, Any]]] = {}
        self.agents = rules.agents
        self.horizon = rules.horizon
        self.discount = rules.discount
        self.reward_range = None if reward_range is None else checked_reward_range(reward_range, len(rules.agents))

    @cached_property
    def _found(self) -> Table:
        sampler = Sampler(self._function, _DRAWS_TO_FIND_STATES, 0)

        def outcomes(state: Label, joint_action: tuple[Label, ...]) -> list[tuple[float, Label, Any]]:
            """Only their states and rewards matter."""
            return [*sampler(state, joint_action), *self._missed.get((state, joint_action), [])]

        return tabulate(self._rules, outcomes, progress=self._progress, work=sampler.work)

    @property
    def layout(self) -> Layout:
        return self._found.layout

    @property
    def declared_layout(self) -> None:
        return None

    @property
    def initial(self) -> Floats:
        return self._found.initial

    @property
    def actions(self) -> Legal:
        return self._rules.common_menu or (self._actions_met if self.continuous else self.layout.actions)

    @cached_property
    def continuous(self) -> bool:
        """Whether random play meets states that hold fractions and do not repeat."""
        return are_continuous(states_met(self, STATES_TO_TELL))

    @cached_property
    def _actions_met(self) -> Legal:
        menus = dict.fromkeys(map(self._rules.menu, [*self.start, *states_met(self, _STEPS_TO_FIND_ACTIONS)]))
        return tuple(tuple(dict.fromkeys(chain(*own))) for own in zip(*menus, strict=True))

    @property
    def start(self) -> Mapping[Label, float]:
        return self._rules.start

    @property
    def changes_with_step(self) -> bool:
        return self._rules.final_reward is not None

    def likely_reward_range(self) -> Floats:
        if self.reward_range is not None:
            return self.reward_range
        return np.array([self._found.reward.min(axis=0), self._found.reward.max(axis=0)])

    def legal(self, step: int, state: Label) -> Legal | None:
        if step == 0 and self._rules.ends(state):
            raise DrmgError(f"the start {state!r} is terminal, so no episode can be played from it")
        return None if self._rules.common_menu else self._rules.menu(state)

    def step(
        self, step: int, state: Label, joint_action: tuple[Label, ...], rng: np.random.Generator
    ) -> tuple[Label, Sequence[float], bool]:
        rules = self._rules
        next_state, rewards = self._function.one(state, joint_action, rng)
        ended = bool(rules.ends(next_state))
        if rules.final_reward is not None and (ended or step + 1 == self.horizon):
            return next_state, (rewards + rules.paid_at_end(next_state)).tolist(), ended
        return next_state, rewards, ended

    def _sampled(self, draws: int, seed: int, noisy: bool) -> Table:
        if draws > _DRAWS_TO_FIND_STATES:
            self._found  # noqa: B018  States that keep growing are refused after few draws.
        sampler = Sampler(self._function, draws, seed, noisy=noisy)
        return tabulate(self._rules, sampler, progress=self._progress, work=sampler.work)

    def _call(self, step: int, states: Ints, actions: Ints, rng: np.random.Generator) -> tuple[Indices, Floats]:
        layout = self.layout
        position_of = layout.state_index.exactly
        columns = [[own[k] for k in chosen] for own, chosen in zip(layout.actions, actions.T.tolist(), strict=True)]
        following = []
        paid = []
        for position, joint_action in zip(states.tolist(), zip(*columns, strict=True), strict=True):
            next_state, rewards, _ = self.step(step, layout.states[position], joint_action, rng)
            following.append(position_of(next_state))
            paid.append(rewards)
            # Where states count their steps, one may be listed and yet be missing at this step.
            if following[-1] < 0 or not (
                step + 1 == layout.layers or layout.present[layout.nodes(step + 1, following[-1])]
            ):
                self._missed.setdefault((layout.states[position], joint_action), []).append((1.0, next_state, rewards))
                del self._found
                raise UnlistedStateError(
                    f"{place_of(layout.states[position], joint_action)}, the step gave the state {next_state!r}, which "
                    "the search for states had missed; give it to from_function in ",
                    Argument("states"),
                )
        return indices(following), floats(paid)

    def __repr__(self) -> str:
        return f"<Simulator from a function: agents {', '.join(self.agents)}, horizon {self.horizon}>"


def _state_labels(states: Any) -> Sequence[Label]:
    if np.isscalar(states) or states is None:
        return range(whole_number("states", states, 1))
    labels = tuple(states.tolist() if isinstance(states, np.ndarray) else states)
    if not labels or len(set(labels)) < len(labels):
        raise DrmgError("states must list at least one label, and none twice")
    return labels


def _masks(legal: Sequence[ArrayLike] | None, states: int, actions: Legal) -> list[Flags]:
    if legal is None:
        return [np.ones((1, len(own)), bool) for own in actions]
    if len(legal) != len(actions):
        raise DrmgError(f"legal must hold one mask an agent, and there are {len(actions)}")
    return legal_masks(legal, states, [len(own) for own in actions])
