"""A Markov game, stored as sparse rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from drmg.kernels.arrays import Flags, Floats, Indices, Ints, floats, indices, ints, runs, starts_of
from drmg.model import limits
from drmg.model.array_layouts import rows_in_layout
from drmg.model.dense import Description, numeric_array, terminal_flags
from drmg.model.errors import Argument, ContradictionError, DrmgError, flag, real_number
from drmg.model.frames import action_columns, agent_columns, label_column, to_frame
from drmg.model.intervals import Intervals, checked_intervals, probabilities_within
from drmg.model.labels import Label, label_key
from drmg.model.layout import Layout, changing_without_horizon
from drmg.model.limits import SUM_TOLERANCE
from drmg.model.moved_mass import ROWS_OWN_REWARD, MovedRewards, Transitions, moved_rewards, worth_keeping
from drmg.model.readers import table_reader
from drmg.model.rows import Rows, merge_outcomes, rows_from
from drmg.model.rules import Actions, Rules, Terminal
from drmg.model.search import Outcomes
from drmg.model.tabulating import tabulate
from drmg.model.to_arrays import arrays_from_rows

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class MarkovGame:
    """A game whose dynamics are known. Build one with `from_function`, `from_arrays` or `from_table`.

    Row r of `layout` holds the outcomes `outcome_start[r] : outcome_start[r + 1]`. An outcome is a next state
    with its rewards. In a game estimated from data, a row with no draws is *unknown*, and holds none.
    """

    layout: Layout
    outcome_start: Ints  # (rows + 1,)
    next_state: Indices  # (outcomes,)
    probability: Floats  # (outcomes,)
    reward: Floats  # (outcomes, agents)
    initial: Floats  # (states,): the start distribution
    fixed_rewards: bool  # rewards depend on the row alone, so mass that a ball moves earns the row's own
    impossible: Transitions  # otherwise, the rewards that were given for transitions of probability 0
    discount: float = 1.0
    name: str = "game"
    inferred_terminal: tuple[Label, ...] = ()  # states taken as terminal because a table had no rows for them
    estimated_from: str = ""  # the data behind its probabilities, in words; empty if they are exact
    draws: Ints | None = None  # (rows,): how many of those data each row has
    intervals: Intervals | None = None  # where its source gives one for each probability
    arrival_rewards: Floats | None = None  # (states, agents), where rewards are known to depend on the next state alone

    @classmethod
    def from_function(
        cls,
        outcomes: Outcomes,
        *,
        initial: Any,
        actions: Actions,
        horizon: int,
        terminal: Terminal = (),
        final_reward: Callable[[Any], Any] | None = None,
        discount: float = 1.0,
        fixed_rewards: bool | None = None,
        states: Iterable[Label] = (),
        max_states: int | None = None,
        progress: bool = True,
        name: str = "game",
    ) -> MarkovGame:
        """A game from its exact rules: `outcomes(state, joint_action)` yields (probability, next_state, rewards).

        States are any hashable values, and are found from the start. A joint action is a tuple with one action an
        agent. Rewards are one number an agent, in order or by name.

        initial: a state, or a dictionary from states to probabilities.
        actions: each agent's, by name or in order, or a function of the state that gives them.
        terminal: the states that end an episode, or a function of the state that says whether it does.
        final_reward: a function of the state in which an episode ends, at the horizon or before, that gives rewards.
        fixed_rewards: as in `from_table`.
        states: states to search from beside the start, such as those that only a ball can reach.
        max_states: allow this many, where the search would take them to keep growing.
        progress: whether a search that takes more than two seconds shows itself on standard error.

        >>> def machine(wear, joint_action):
        ...     if joint_action == ("repair",):
        ...         yield 1.0, 0, -1.0
        ...     else:
        ...         yield 0.7, wear, 2.0 - wear
        ...         yield 0.3, min(wear + 1, 3), 2.0 - wear
        >>> MarkovGame.from_function(machine, initial=0, actions={"crew": ["run", "repair"]}, horizon=10)
        <MarkovGame game: 4 states, 2 actions, horizon 10>
        """
        rules = Rules(initial, actions, horizon, terminal, final_reward, discount, states, max_states)
        table = tabulate(rules, outcomes, progress=progress)
        return cls.from_rows(**table._asdict(), name=name, fixed_rewards=fixed_rewards)

    @classmethod
    def from_log(
        cls,
        log: Any,
        *,
        horizon: int,
        actions: Any = None,
        initial: Any = None,
        discount: float = 1.0,
        fixed_rewards: bool | None = None,
        noisy_rewards: bool = False,
        stationary: bool = True,
        name: str = "game",
    ) -> MarkovGame:
        """The game that a log's frequencies give. The log is a DataFrame or a path; see `drmg.learn_offline`.

        A row with no data stays unknown. `solve` and `evaluate` let it earn the lowest reward logged and lead to the
        worst state, and they say so if play can meet one.

        >>> import drmg
        >>> MarkovGame.from_log(drmg.play(drmg.load_game("cooperative"), episodes=500), horizon=2).estimated_from
        '1,000 logged steps'
        """
        game: MarkovGame = table_reader("log")(
            log, horizon, actions, initial, discount, fixed_rewards, noisy=noisy_rewards, shared=stationary, name=name
        )
        return game

    @classmethod
    def from_arrays(
        cls,
        transitions: Any,
        rewards: Any,
        *,
        layout: str | None = None,
        horizon: int | None = None,
        initial: Any = None,
        terminal: Sequence[Label] = (),
        discount: float = 1.0,
        legal: Sequence[ArrayLike] | None = None,
        states: Sequence[Label] | None = None,
        agents: Sequence[str] | None = None,
        actions: Sequence[Sequence[Label]] | None = None,
        s_indices: ArrayLike | None = None,
        a_indices: ArrayLike | None = None,
        name: str = "game",
    ) -> MarkovGame:
        """A game from arrays, for m agents, S states and H steps.

        transitions: (S, A1..Am, S), or (H, S, A1..Am, S) where they change with the step.
        rewards: (m, S, A1..Am) or (m, H, S, A1..Am). Rewards that depend on the next state are
            (m, H, S, A1..Am, S), where H may be 1.
        initial: a state or a distribution; the first state by default.
        terminal: the states that end an episode. Nobody acts there, so their rewards must be 0.
        legal: one (S, Ai) mask an agent. Entries for illegal actions are ignored. An action that earns its agent
            -inf whatever the others do is illegal too.
        states, agents, actions: labels, in the order of the axes.
        layout: "drmg" for the shapes above, or another library's for one agent, which may be sparse.
            "mdptoolbox": transitions are (A, S, S) or A matrices, and rewards (S,), (S, A) or like transitions.
            "quantecon": they are (S, A, S) and (S, A), or (L, S) and (L,) for the L pairs in s_indices and a_indices.

        >>> import drmg
        >>> wait, cut = [[0.1, 0.9], [0.1, 0.9]], [[1, 0], [1, 0]]
        >>> drmg.MarkovGame.from_arrays([wait, cut], [0, 4], layout="mdptoolbox", horizon=5)
        <MarkovGame game: 2 states, 2 actions, horizon 5>
        """
        description = Description(horizon, terminal, legal, states, agents, actions)
        rows = rows_in_layout(transitions, rewards, layout, s_indices, a_indices, description)
        return cls.from_rows(**rows._asdict(), initial=initial, discount=discount, name=name)

    @classmethod
    def from_table(
        cls,
        frame: pd.DataFrame,
        *,
        horizon: int | None = None,
        initial: Any = None,
        terminal: Sequence[Label] | None = None,
        discount: float = 1.0,
        fixed_rewards: bool | None = None,
        name: str = "game",
    ) -> MarkovGame:
        """A game from one row a transition.

        The columns are `state, action_<agent>..., next_state, probability, reward_<agent>...`, and `step` where
        the game changes over time. `lower` and `upper`, beside `probability` or in its place, give intervals.

        initial: a state or a distribution. Without it, the first row's state is taken, with a warning.
        terminal: the states that end an episode. Without it, those with no rows are taken, with a warning.
        fixed_rewards: whether rewards depend on the state and joint action alone. By default they do if some row
            has several outcomes and no row's outcomes differ in reward.
        """
        read = table_reader("game")
        game: MarkovGame = read(frame, horizon, initial, terminal, fixed_rewards, discount=discount, name=name)
        return game

    def to_arrays(self) -> tuple[Floats, Floats]:
        """Transitions and rewards in the shapes that `from_arrays` takes.

        A terminal state stays where it is and pays 0. So does an action that is not legal, but it pays its agent -inf.
        An unknown row is NaN.

        >>> import drmg
        >>> transitions, rewards = drmg.load_game("random", states=4, actions=(2, 3)).to_arrays()
        >>> transitions.shape, rewards.shape
        ((4, 2, 3, 4), (2, 4, 2, 3))
        """
        moved = None if self.fixed_rewards else self.moved_rewards
        return arrays_from_rows(self.layout, self.possible(), self.probability, moved)

    def to_table(self) -> pd.DataFrame:
        """The table that `from_table` reads, with the likeliest start first. It holds no horizon or discount."""
        layout = self.layout
        if layout.headcount.max() > 1:
            raise DrmgError(
                "a game table has one column an agent, so it cannot hold counts; use by_joint_action() first"
            )
        starts = self.outcome_start
        listed = self.possible()
        chances = {"probability": self.probability}
        if (own := self.intervals) is not None:
            starts = own.start
            listed = Transitions(np.repeat(np.arange(layout.row_count), np.diff(starts)), own.next_state, own.reward)
            chances = {"lower": own.lower, "probability": own.probability, "upper": own.upper}
        # A table's default start is its first row's state.
        order = np.roll(np.arange(starts[-1]), -starts[layout.row_start[layout.nodes(0, self.initial.argmax())]])
        lines = listed.where(order).joined(self.impossible).joined(self._to_unlisted_endings())
        nodes = layout.node_of_row(lines.row)
        state, step = np.divmod(nodes, layout.layers)
        both = label_column(layout.states, np.concatenate([state, lines.next_state]))
        table = {
            **({"step": step} if layout.layers > 1 else {}),
            "state": both[: len(state)],
            **action_columns(layout, nodes, lines.row - layout.row_start[nodes]),
            "next_state": both[len(state) :],
            **{name: np.append(each[order], np.zeros(len(state) - len(order))) for name, each in chances.items()},
            **dict(zip(agent_columns("reward", layout.agents), lines.reward.T, strict=True)),
        }
        if self.fixed_rewards != _look_fixed(self):
            table["fixed_rewards"] = np.full(len(state), self.fixed_rewards)
        return to_frame(layout, table)

    def _to_unlisted_endings(self) -> Transitions:
        """A ball can move mass to a terminal state that nothing leads to, so a table needs a line for each."""
        listed = np.bincount(np.append(self.next_state, self.impossible.next_state), minlength=len(self.states)) > 0
        states = np.flatnonzero(self.layout.terminal & ~listed)
        reward = self.reward[-1] if self.fixed_rewards else np.full(self.reward.shape[1], np.nan)
        rows = np.full(len(states), self.layout.row_count - 1)
        return Transitions(rows, indices(states), np.tile(reward, (len(states), 1)))

    @classmethod
    def from_rows(
        cls,
        layout: Layout,
        outcome_start: Ints,
        next_state: Indices,
        probability: Floats | None,
        reward: Floats,
        *,
        initial: Any = None,
        discount: float = 1.0,
        name: str = "game",
        inferred_terminal: tuple[Label, ...] = (),
        fixed_rewards: bool | None = None,
        estimated_from: str = "",
        draws: Ints | None = None,
        bounds: tuple[Floats, Floats] | None = None,
    ) -> MarkovGame:
        """Check and tidy sparse rows. Every constructor ends here. It takes over the arrays and changes them.

        An outcome of probability 0 says what mass moved there would earn, unless none of its rewards is finite.
        `bounds` holds each outcome's lower and upper probability. With them, `probability` may be None.
        """
        if layout.lead:
            raise changing_without_horizon()
        discount = real_number("discount", discount, 0.0, 1.0)
        start = start_distribution(layout, initial)
        starts = ints(outcome_start)
        following = np.asarray(next_state)
        if probability is None:
            assert bounds is not None
            probability = probabilities_within(layout, starts, *map(floats, bounds))
        probability = floats(probability)
        reward = floats(reward)
        _check_outcomes(layout, starts, following, probability, reward, draws)
        following = indices(following)
        sizes = np.diff(starts)
        impossible = _impossible(layout, starts, following, probability, reward)
        known = slice(None) if draws is None else draws > 0
        sums = np.ones(len(sizes))
        sums[known] = np.add.reduceat(probability, starts[:-1][known])
        wrong = np.abs(sums - 1) > SUM_TOLERANCE
        if wrong.any():
            row = int(wrong.argmax())
            raise DrmgError(f"the probabilities of {layout.describe_row(row)} sum to {sums[row]:.9g}, not 1")
        # Rows that are right to rounding stay as they are, so that saving and loading changes no bit.
        uneven = np.flatnonzero(np.abs(sums - 1) > 1e-13)
        probability[runs(starts[uneven], sizes[uneven])] /= np.repeat(sums[uneven], sizes[uneven])
        intervals = None
        if bounds is not None:
            lower, upper = map(floats, bounds)
            intervals = checked_intervals(layout, Intervals(starts, following, reward, lower, probability, upper))
        chains = np.full(len(layout.states), -1), np.empty(sizes.max(), np.int64)
        kept = merge_outcomes(starts, following, probability, reward, *chains)
        outcomes = following[:kept], probability[:kept], reward[:kept]
        if kept < len(probability) // 2:
            outcomes = outcomes[0].copy(), outcomes[1].copy(), outcomes[2].copy()
        game = cls(
            layout,
            starts,
            *outcomes,
            start,
            False,
            impossible,
            discount,
            name,
            inferred_terminal,
            estimated_from,
            draws,
            intervals,
        )
        _check_presence(game)
        return _with_reward_rule(game, fixed_rewards)

    def by_step(self) -> MarkovGame:
        """The same game with separate rows for each step."""
        rows = self.layout.rows_by_step()
        lines = self.possible().joined(self.impossible)
        order = np.argsort(lines.row, kind="stable")
        sizes = np.bincount(lines.row, minlength=self.layout.row_count)
        order = order[runs(starts_of(sizes)[rows], sizes[rows])]
        game = MarkovGame.from_rows(
            self.layout.by_step(),
            starts_of(sizes[rows]),
            lines.next_state[order],
            np.append(self.probability, np.zeros(len(self.impossible.row)))[order],
            lines.reward[order],
            initial=self.initial,
            discount=self.discount,
            name=self.name,
            fixed_rewards=self.fixed_rewards,
            estimated_from=self.estimated_from,
            draws=None if self.draws is None else self.draws[rows],
        )
        return replace(
            game, intervals=self.intervals and self.intervals.of_rows(rows), arrival_rewards=self.arrival_rewards
        )

    def starting_from(self, initial: Any) -> MarkovGame:
        """The same game from another state or distribution."""
        game = replace(self, initial=start_distribution(self.layout, initial))
        _check_presence(game)
        return game

    def reaching(self, goals: Sequence[Label]) -> MarkovGame:
        """The game in which each agent's value is the probability of reaching one of these terminal states.

        Every agent is paid 1 for entering one, also where a ball moves mass there, and nothing else.
        """
        reached = terminal_flags(self.states, goals)
        if (going_on := reached & ~self.layout.terminal).any():
            raise DrmgError(f"the goal {self.states[int(going_on.argmax())]!r} must be a terminal state")
        paid = np.outer(reached, np.ones(len(self.agents)))
        by_seat = paid[:, self.layout.owner]
        return replace(
            self,
            reward=floats(by_seat[self.next_state]),
            fixed_rewards=False,
            impossible=Transitions.none(by_seat.shape[1]),
            intervals=self.intervals and self.intervals._replace(reward=floats(by_seat[self.intervals.next_state])),
            arrival_rewards=paid,
        )

    @property
    def horizon(self) -> int:
        return self.layout.horizon

    @property
    def states(self) -> Sequence[Label]:
        return self.layout.states

    @property
    def agents(self) -> tuple[str, ...]:
        return self.layout.agents

    @property
    def actions(self) -> tuple[tuple[Label, ...], ...]:
        """Each agent's actions, legal in some state or other."""
        return self.layout.actions

    @property
    def terminal(self) -> tuple[Label, ...]:
        return tuple(self.states[position] for position in np.flatnonzero(self.layout.terminal).tolist())

    @cached_property
    def unknown(self) -> Flags:
        """(rows,): those that no data speak of."""
        return np.zeros(self.layout.row_count, bool) if self.draws is None else np.asarray(self.draws == 0)

    @property
    def caveat(self) -> str:
        """That it is an estimate, and from what. It is empty for an exact game."""
        if not self.estimated_from:
            return ""
        unknown = int(self.unknown.sum())
        lacking = f", with {unknown:,} of {len(self.unknown):,} rows unknown" if unknown else ""
        return f"an estimate from {self.estimated_from}{lacking}"

    def without_unknown_rows(self) -> MarkovGame:
        """The game itself, for a job that must know every row."""
        if self.draws is not None and self.unknown.any():
            raise DrmgError(
                f"the log has no data on {self.layout.describe_row(int(self.unknown.argmax()))}, so this game cannot "
                "be played; drmg.solve takes it, and drmg.learn_offline learns from the log itself"
            )
        return self

    @cached_property
    def rows(self) -> Rows:
        return rows_from(self.outcome_start, self.next_state, self.probability, self.reward)

    @cached_property
    def mean_rewards(self) -> Floats:
        """(seats, rows), in a game with no unknown rows."""
        starts = self.outcome_start[:-1]
        if self.rows.one_reward:
            return floats(self.reward[starts].T)
        return floats([np.add.reduceat(self.probability * paid, starts) for paid in self.reward.T])

    @cached_property
    def moved_rewards(self) -> MovedRewards:
        """What mass earns when a ball moves it to any next state."""
        return self._moved_rewards(listed=False)

    @cached_property
    def listed_rewards(self) -> MovedRewards:
        """The same, for a ball under which mass moved to one of a row's own next states earns what is listed there."""
        return self._moved_rewards(listed=True)

    def _moved_rewards(self, *, listed: bool) -> MovedRewards:
        if self.fixed_rewards:
            return ROWS_OWN_REWARD
        if self.arrival_rewards is not None:
            return MovedRewards.on_arrival(self.layout, self.arrival_rewards)
        return moved_rewards(self.layout, self.possible(), self.impossible, listed=listed)

    def possible(self) -> Transitions:
        """The transitions that can happen, without their probabilities."""
        row = np.repeat(np.arange(self.layout.row_count), np.diff(self.outcome_start))
        return Transitions(row, self.next_state, self.reward)

    def __repr__(self) -> str:
        actions = "×".join(str(len(own)) for own in self.actions)
        sizes = f"{len(self.states):,} states, {actions} actions, horizon {self.horizon}"
        return f"<{type(self).__name__} {self.name}: {'; '.join(filter(None, [sizes, self.caveat]))}>"


def start_distribution(layout: Layout, initial: Any) -> Floats:
    """(states,) from a state's label, a mapping of labels to probabilities, or a distribution."""
    start = np.zeros(len(layout.states))
    if initial is None:
        start[0] = 1.0
    elif isinstance(initial, Mapping):
        for label, probability in initial.items():
            start[layout.state_position(label)] += real_number(f"the start probability of {label!r}", probability)
    elif isinstance(initial, list | np.ndarray) or _is_distribution(layout, initial):
        given = numeric_array("initial", initial)
        if given.shape != start.shape:
            raise DrmgError(f"initial must be a state or {len(start)} probabilities, one a state")
        start[:] = given
    else:
        start[layout.state_position(initial)] = 1.0
    if not (start >= 0).all() or abs(start.sum() - 1) > SUM_TOLERANCE:
        raise DrmgError(f"the start probabilities must not be negative and must sum to 1, not {start.sum():.9g}")
    return start if abs(start.sum() - 1) <= 1e-13 else start / start.sum()


def _is_distribution(layout: Layout, initial: Any) -> bool:
    """A tuple is a state if it can be. Among states that are tuples, a mistyped one must not pass for probabilities."""
    if not isinstance(initial, tuple) or layout.state_index.find(initial) >= 0:
        return False
    return len(initial) == len(layout.states) and not any(label_key(each).startswith("(") for each in layout.states)


def _impossible(layout: Layout, starts: Ints, next_state: Indices, probability: Floats, reward: Floats) -> Transitions:
    outcome = np.flatnonzero(probability == 0)
    if not len(outcome):
        return Transitions.none(reward.shape[1])
    row = np.repeat(np.arange(layout.row_count), np.diff(np.searchsorted(outcome, starts)))
    listed = Transitions(row, next_state[outcome], reward[outcome])
    given = np.isfinite(listed.reward).all(axis=1)
    if not layout.present.all():
        # After the last step, every state exists.
        step = layout.node_of_row(row) % layout.layers + 1
        given &= (step == layout.layers) | layout.present[layout.nodes(step % layout.layers, listed.next_state)]
    return listed if given.all() else listed.where(given)


def _one_reward_a_row(game: MarkovGame) -> bool:
    own_reward = game.reward[game.outcome_start[game.impossible.row]]
    return game.rows.one_reward and np.array_equal(game.impossible.reward, own_reward)


def _look_fixed(game: MarkovGame) -> bool:
    """A table with one outcome in every row cannot show whether a reward belongs to the row or to the outcome."""
    return _one_reward_a_row(game) and bool(np.diff(game.outcome_start).max() > 1)


def _with_reward_rule(game: MarkovGame, fixed_rewards: bool | None) -> MarkovGame:
    impossible = game.impossible
    if fixed_rewards is None:
        fixed_rewards = _look_fixed(game)
    elif flag("fixed_rewards", fixed_rewards) and not _one_reward_a_row(game):
        given = game.possible().joined(impossible)
        differs = (given.reward != game.reward[game.outcome_start[given.row]]).any(axis=1)
        place = game.layout.describe_row(given.row[differs.argmax()])
        raise ContradictionError(
            f"the outcomes of {place} differ in reward, which contradicts ", Argument("fixed_rewards", True)
        )
    if fixed_rewards or not len(impossible.row):
        impossible = Transitions.none(game.reward.shape[1])
    else:
        impossible = worth_keeping(game.layout, game.possible(), impossible)
    settled = replace(game, fixed_rewards=bool(fixed_rewards), impossible=impossible)
    vars(settled)["rows"] = game.rows  # spares a second look at every reward
    return settled


def _check_outcomes(
    layout: Layout, starts: Ints, next_state: Any, probability: Floats, reward: Floats, draws: Ints | None
) -> None:
    count = len(probability)
    limits.refuse_past(limits.MOST_TRANSITIONS, count, "the transitions")
    shapes = starts.shape, next_state.shape, probability.shape, reward.shape
    if shapes != ((layout.row_count + 1,), (count,), (count,), (count, len(layout.owner))):
        raise DrmgError(f"the arrays of outcomes have shapes {shapes}, which do not fit the game's rows")
    if starts[0] != 0 or starts[-1] != count or (starts[1:] < starts[:-1]).any():
        raise DrmgError("outcome_start must rise from 0 to the number of outcomes")
    wrong = (starts[1:] == starts[:-1]) != (False if draws is None else draws == 0)
    if wrong.any():
        row = int(wrong.argmax())
        raise DrmgError(f"{layout.describe_row(row)} has no transitions; every legal joint action needs some")
    largest = limits.LARGEST_REWARD
    for values, low, high, rule in (
        (probability, 0, np.inf, "a probability must be a number from 0 to 1"),
        (reward, -largest, largest, f"a reward must be a finite number within ±{largest:g}"),
        (next_state, 0, len(layout.states) - 1, "a next state must be one of the states"),
    ):
        if values.min() >= low and values.max() <= high:
            continue
        wrong = ~((values >= low) & (values <= high))
        if values is reward:
            # An impossible outcome may give no rewards. Dropping one that gives some would lose those.
            wrong &= ((probability > 0) | np.isfinite(reward).any(axis=1))[:, None]
        if wrong.any():
            place = tuple(np.argwhere(wrong)[0])
            row = int(np.searchsorted(starts, place[0], side="right")) - 1
            raise DrmgError(f"{layout.describe_row(row)} has the entry {values[place]}, but {rule}")


def _check_presence(game: MarkovGame) -> None:
    """Refuse rows that lead to a state at a step where it has no rows. The worst case can reach every row."""
    layout = game.layout
    if layout.present.all():
        return
    starts, next_state = (game.outcome_start, game.next_state) if game.intervals is None else game.intervals[:2]
    reached = np.flatnonzero(game.initial)
    for step in range(layout.steps):
        absent = reached[~layout.present[layout.nodes(step, reached)]]
        if len(absent):
            state = absent[0]
            raise DrmgError(f"play can reach state {layout.states[state]!r} at step {step}, where it has no rows")
        rows = layout.rows_at(step, np.arange(len(layout.states)))
        reached = np.unique(next_state[runs(starts[rows], starts[rows + 1] - starts[rows])]).astype(np.int64)
