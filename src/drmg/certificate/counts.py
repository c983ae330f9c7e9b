"""Counts of each row's outcomes, in sparse rows that grow."""

import copy
from typing import Any, NamedTuple

import numpy as np

from drmg.kernels.arrays import Floats, Indices, Ints, floats, grown, indices, ints, runs, starts_of
from drmg.kernels.compiling import direct, inline, kernel
from drmg.model.errors import Argument, ContradictionError
from drmg.model.problem import Problem
from drmg.model.rows import Rows, same_rewards

# Places in `Tally.totals`.
USED, LONGEST, SAMPLES, EPISODES = range(4)
# Past this many different rewards for one row and next state, the rewards are noise and no count will repeat.
MOST_REWARDS = 500


class Tally(NamedTuple):
    """A row that outgrows its room moves to the end of the outcomes, with twice as much."""

    rows: Rows  # weights are counts; under noise, rewards are running means
    visits: Floats  # (rows,)
    room: Ints  # (rows,)
    squares: Floats  # (outcomes, seats): sums of squared deviations under noise, and otherwise empty
    totals: Ints


@inline
def record(tally: Tally, row: int, state: int, rewards: Floats, source: int) -> int:
    """Count one outcome with the rewards `rewards[source]`. Returns how many others share its next state.

    The caller makes sure of the room, with `has_room`.
    """
    rows = tally.rows
    noisy = len(tally.squares) > 0
    twins = 0
    found = -1
    for position in range(rows.start[row], rows.stop[row]):
        if rows.next_state[position] == state:
            if noisy or same_rewards(rows.reward, position, rewards, source):
                found = position
                break
            twins += 1
    if found < 0:
        found = _append(tally, row)
        rows.next_state[found] = state
        rows.weight[found] = 0.0
        for seat in range(rewards.shape[1]):
            rows.reward[found, seat] = rewards[source, seat]
    rows.weight[found] += 1.0
    tally.visits[row] += 1.0
    tally.totals[SAMPLES] += 1
    if noisy:
        for seat in range(rewards.shape[1]):
            before = rewards[source, seat] - rows.reward[found, seat]
            rows.reward[found, seat] += before / rows.weight[found]
            tally.squares[found, seat] += before * (rewards[source, seat] - rows.reward[found, seat])
    return twins


@inline
def _append(tally: Tally, row: int) -> int:
    rows = tally.rows
    length = tally.rows.stop[row] - tally.rows.start[row]
    if length == tally.room[row]:
        old = rows.start[row]
        new = tally.totals[USED]
        for j in range(length):
            rows.next_state[new + j] = rows.next_state[old + j]
            rows.weight[new + j] = rows.weight[old + j]
            for seat in range(rows.reward.shape[1]):
                rows.reward[new + j, seat] = rows.reward[old + j, seat]
                if len(tally.squares):
                    tally.squares[new + j, seat] = tally.squares[old + j, seat]
        rows.start[row] = new
        tally.room[row] = max(1, 2 * length)
        tally.totals[USED] += tally.room[row]
    rows.stop[row] = rows.start[row] + length + 1
    tally.totals[LONGEST] = max(tally.totals[LONGEST], length + 1)
    return int(rows.stop[row] - 1)


@inline
def has_room(tally: Tally, steps: int) -> bool:
    return bool(tally.totals[USED] + 2 * steps * (tally.totals[LONGEST] + 4) <= len(tally.rows.weight))


@kernel
def record_all(tally: Tally, rows: Ints, states: Indices, rewards: Floats, begin: int) -> int:
    """Returns where it stopped for lack of room, or minus one minus the step that had too many rewards."""
    for step in range(begin, len(rows)):
        if not has_room(tally, 1):
            return step
        if record(tally, rows[step], states[step], rewards, step) >= MOST_REWARDS:
            return -1 - step
    return len(rows)


@kernel
def _record_one(tally: Tally, row: int, state: int, rewards: Floats) -> int:
    """As `record`, or -1 if there is no room."""
    return record(tally, row, state, rewards, 0) if has_room(tally, 1) else -1


_record_directly = direct(_record_one)


def tally_of(lengths: Ints, next_state: Indices, weight: Floats, reward: Floats, squares: Floats) -> Tally:
    """From outcomes listed row by row. `squares` is empty unless rewards are noisy."""
    starts = starts_of(lengths)
    used = int(starts[-1])
    outcomes = (grown(part, used + 8) for part in (next_state, weight, reward))
    totals = np.zeros(4, np.int64)
    totals[[USED, LONGEST, SAMPLES]] = used, lengths.max(), weight.sum()
    visits = floats(np.bincount(np.repeat(np.arange(len(lengths)), lengths), weight, len(lengths)))
    rows = Rows._make((starts[:-1].copy(), starts[1:].copy(), *outcomes, False))
    return Tally(rows, visits, ints(lengths), grown(squares, used + 8) if len(squares) else squares, totals)


class Counts:
    """Owns a `Tally`. Growing replaces `tally`, so read it afresh after any call here."""

    def __init__(self, rows: int, seats: int, *, noisy: bool = False) -> None:
        empty = Rows(
            np.zeros(rows, np.int64), np.zeros(rows, np.int64), np.zeros(8, np.int32), np.zeros(8), np.zeros((8, seats))
        )
        self.tally = Tally(
            empty, np.zeros(rows), np.zeros(rows, np.int64), np.zeros((8 * noisy, seats)), np.zeros(4, np.int64)
        )

    @property
    def samples(self) -> int:
        return int(self.tally.totals[SAMPLES])

    @property
    def visits(self) -> Floats:
        return self.tally.visits

    def rows(self, count: int) -> Rows:
        """The first `count` rows, as views that follow the counting."""
        rows = self.tally.rows
        return rows._replace(start=rows.start[:count], stop=rows.stop[:count])

    def add(self, rows: Ints, states: Indices, rewards: Floats) -> None:
        """Count steps: their rows, their next states, and their rewards (steps, seats)."""
        rows = ints(rows)
        states = indices(states)
        rewards = floats(rewards)
        done = 0
        while done < len(rows):
            self.make_room(1)
            done = record_all(self.tally, rows, states, rewards, done)
            if done < 0:
                raise too_many_rewards()

    def add_one(self, row: int, state: int, rewards: Floats) -> None:
        """`rewards` is (1, seats)."""
        while (twins := _record_directly(self.tally, row, state, rewards)) < 0:
            self.make_room(1)
        if twins >= MOST_REWARDS:
            raise too_many_rewards()

    def make_room(self, steps: int) -> None:
        tally = self.tally
        rows = self.tally.rows
        needed = int(tally.totals[USED] + 2 * steps * (tally.totals[LONGEST] + 4))
        if needed > len(rows.weight):
            longer = [grown(part, needed * 3 // 2) for part in (rows.next_state, rows.weight, rows.reward)]
            squares = grown(tally.squares, needed * 3 // 2) if len(tally.squares) else tally.squares
            self.tally = tally._replace(rows=Rows._make((rows.start, rows.stop, *longer, False)), squares=squares)

    def hold_rows(self, count: int) -> None:
        if count > len(self.tally.visits):
            self._change_rows(lambda part: grown(part, 2 * count))

    def renumber(self, source: Ints) -> None:
        """Row k takes over what row `source[k]` held, or is empty if that is -1."""
        self._change_rows(lambda part: np.where(source < 0, 0, part[source]))

    def _change_rows(self, change: Any) -> None:
        tally = self.tally
        rows = tally.rows._replace(start=change(tally.rows.start), stop=change(tally.rows.stop))
        self.tally = tally._replace(rows=rows, visits=change(tally.visits), room=change(tally.room))

    def split(self, count: int, rng: np.random.Generator) -> list["Counts"]:
        """The draws of the first `count` rows, each given to one of two halves at random."""
        row, position = self.outcomes(count)
        seen = self.tally.rows
        times = seen.weight[position]
        first = floats(rng.binomial(ints(times), 0.5))
        squares = self.tally.squares[position] if len(self.tally.squares) else np.zeros((len(row), 1))
        # Noisy rewards are kept only as means, so the difference between the halves' is drawn.
        variance = squares / np.maximum(times - 1, 1)[:, None]
        surplus = rng.standard_normal((len(row), 1)) * np.sqrt(variance * (first * (times - first) / times)[:, None])
        halves = []
        for weight, extra in ((first, surplus), (times - first, -surplus)):
            kept = np.flatnonzero(weight)
            reward = seen.reward[position[kept]] + extra[kept] / weight[kept, None]
            spread = variance[kept] * (weight[kept, None] - 1) if len(self.tally.squares) else self.tally.squares
            half = copy.copy(self)
            half.tally = tally_of(
                np.bincount(row[kept], minlength=count), seen.next_state[position[kept]], weight[kept], reward, spread
            )
            halves.append(half)
        return halves

    def backed_by(self, other: "Counts", count: int) -> "Counts":
        """The first `count` rows, with the other's draws in each that has none of its own."""
        offset = len(self.tally.rows.weight)
        empty = self.visits[:count] == 0
        mine = self.rows(count)
        theirs = other.rows(count)
        lengths = np.where(empty, theirs.stop - theirs.start, mine.stop - mine.start)
        position = runs(np.where(empty, theirs.start + offset, mine.start), lengths)
        state = np.concatenate([mine.next_state, theirs.next_state])[position]
        weight = np.concatenate([mine.weight, theirs.weight])[position]
        reward = np.concatenate([mine.reward, theirs.reward])[position]
        squares = np.concatenate([self.tally.squares, other.tally.squares])
        backed = copy.copy(self)
        backed.tally = tally_of(lengths, state, weight, reward, squares[position] if len(squares) else squares)
        return backed

    def outcomes(self, count: int) -> tuple[Ints, Ints]:
        """The row and the position of every outcome seen in the first `count` rows."""
        rows = self.rows(count)
        return np.repeat(np.arange(count), rows.stop - rows.start), runs(rows.start, rows.stop - rows.start)


def start_frequencies(problem: Problem, starts: Counts | None) -> Floats:
    """(states,): the start distribution, or its estimate from one row of counts."""
    if problem.initial is not None or starts is None:
        return np.asarray(problem.initial)
    rows = starts.tally.rows
    seen = starts.outcomes(1)[1]
    return floats(
        np.bincount(rows.next_state[seen], rows.weight[seen], len(problem.layout.states)) / max(starts.samples, 1)
    )


def widened(problem: Problem, counts: Counts) -> Problem:
    """The problem with a range that holds every reward counted, where its range was only a guess."""
    if not problem.range_is_guessed:
        return problem
    return problem.having_paid(counts.tally.rows.reward[counts.outcomes(problem.layout.row_count)[1]])


def too_many_rewards() -> ContradictionError:
    return ContradictionError(
        f"one state, joint action and next state gave over {MOST_REWARDS} different rewards; "
        "if rewards carry noise, say ",
        Argument("noisy_rewards", True),
    )
