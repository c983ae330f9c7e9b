"""Rows indexed by how many agents of each type take each action."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

import numpy as np

from drmg.kernels.arrays import Floats, Ints, floats, indices, ints, runs, starts_of
from drmg.model import limits
from drmg.model.errors import DrmgError
from drmg.model.labels import Label
from drmg.model.layout import Layout
from drmg.model.stages import StageTable


@dataclass(frozen=True, eq=False, repr=False)
class CountLayout(Layout):
    """`agents` are the types. A seat is a type with one of its actions, and every action is legal everywhere.

    A row stands for all the joint actions with its counts, and playing it draws one of them uniformly.
    """

    population: tuple[int, ...]  # how many agents each type has

    @cached_property
    def owner(self) -> Ints:
        return np.repeat(np.arange(len(self.agents)), [len(own) for own in self.actions])

    @cached_property
    def headcount(self) -> Floats:
        return floats(self.population)

    @cached_property
    def seats(self) -> tuple[tuple[str, Label], ...]:
        return tuple((kind, action) for kind, own in zip(self.agents, self.actions, strict=True) for action in own)

    @cached_property
    def individuals(self) -> tuple[str, ...]:
        """Every agent's name, type by type: car_1, car_2, and so on."""
        sizes = zip(self.agents, self.population, strict=True)
        return tuple(f"{kind}_{number + 1}" for kind, size in sizes for number in range(size))

    def stage_sizes(self, options: Ints) -> Floats:
        rows = 1.0
        for size, own in zip(self.population, self.actions, strict=True):
            for bars in range(1, len(own)):
                rows = rows * (size + bars) / bars
        return np.where(options[:, 0] > 0, np.rint(rows), 0.0)

    @cached_property
    def counts(self) -> Ints:
        """(rows of one state, seats). Earlier actions fill first, and the last type changes fastest."""
        own = [_splits(size, len(own)) for size, own in zip(self.population, self.actions, strict=True)]
        places = np.indices([len(splits) for splits in own]).reshape(len(own), -1)
        return ints(np.hstack([splits[place] for splits, place in zip(own, places, strict=True)]))

    def row_of(self, counts: Ints) -> Ints:
        """The inverse of `counts`, for any array whose last axis is the seats."""
        row = np.zeros(counts.shape[:-1], np.int64)
        for kind, size in enumerate(self.population):
            own = counts[..., self.owner == kind]
            left = np.cumsum(own[..., ::-1], axis=-1)
            ways = np.arange(size + 2)
            place = np.zeros_like(row)
            splits = 1
            # ways[r] counts the splits of fewer than r agents among the last `later` actions.
            for later in range(own.shape[-1] - 1):
                place = place + ways[left[..., later]]
                splits = ways[-1]
                ways = np.cumsum(ways)
            row = row * splits + place
        return row

    def stage_table(self, options: Ints) -> StageTable:
        counts = self.counts
        first = starts_of(options)
        context = np.zeros(counts.T.shape, np.int64)
        moves = list[Ints]()
        for kind, choices in enumerate(options):
            seats = np.arange(first[kind], first[kind + 1])
            offset = sum(part.size for part in moves)
            # Each way that everyone but one agent of this type can play, then with that agent in each seat.
            others = counts[counts[:, seats[0]] > 0]
            others[:, seats[0]] -= 1
            moves.append(np.stack([self.row_of(others + (np.arange(first[-1]) == seat)) for seat in seats], axis=1))
            context[seats] = offset
            context[seats, moves[-1]] = offset + choices * np.arange(len(others))[:, None]
        action = np.repeat(runs(np.zeros_like(options), options)[:, None], len(counts), axis=1)
        share = (counts / self.headcount[self.owner]).T
        return StageTable(indices(action), floats(share), context, indices(np.concatenate(moves, axis=None)))

    @cached_property
    def stand_in(self) -> Ints:
        """(rows of one state, seats): the seat itself or, where it is empty, its type's first that is not.

        Nobody earns an empty seat's reward. Copying a real one keeps it from widening the range of rewards.
        """
        counts = self.counts
        first = starts_of(np.bincount(self.owner))[:-1]
        own = np.arange(counts.shape[1])
        filled = np.minimum.reduceat(np.where(counts > 0, own, len(own)), first, axis=1)
        return np.where(counts > 0, own, filled[:, self.owner])

    @cached_property
    def independent_shares(self) -> Floats:
        """(rows of one state,): the chance of each row when every agent picks uniformly on its own."""
        log_factorial = np.append(0.0, np.cumsum(np.log(np.arange(1, max(self.population) + 1))))
        log_ways = -log_factorial[self.counts].sum(axis=1)
        ways = np.exp(log_ways - log_ways.max())
        return floats(ways / ways.sum())

    def joint_action(self, node: int, choice: int, rng: np.random.Generator | None = None) -> tuple[Label, ...]:
        """One action an individual. Without `rng`, the agents of a type take its actions in order."""
        seats = np.repeat(np.arange(len(self.seats)), self.counts[choice])
        for own in np.split(seats, np.cumsum(self.population[:-1], dtype=int)):
            if rng is not None:
                rng.shuffle(own)
        return tuple(self.seats[seat][1] for seat in seats.tolist())

    def seats_of(self, joint_action: Sequence[Label]) -> Ints:
        """Each individual's seat."""
        kinds = [kind for kind, size in zip(self.agents, self.population, strict=True) for _ in range(size)]
        lookup = {seat: position for position, seat in enumerate(self.seats)}
        try:
            return ints([lookup[seat] for seat in zip(kinds, joint_action, strict=True)])
        except (KeyError, TypeError, ValueError):
            raise DrmgError(
                f"a joint action here gives each of the {len(kinds)} agents one of its type's actions "
                f"{self.actions}, not {joint_action!r}"
            ) from None

    def choice_of(self, node: int, joint_action: Sequence[Label]) -> int:
        return int(self.row_of(np.bincount(self.seats_of(joint_action), minlength=len(self.seats))))

    def seat_rewards(self, joint_action: Sequence[Label], rewards: Sequence[float], *, noisy: bool) -> list[float]:
        """One reward a seat, from one an individual. Under noise, it is that of the seat's first agent."""
        seats = self.seats_of(joint_action)
        paid = floats(rewards)
        taken, firsts = np.unique(seats, return_index=True)
        by_seat = np.zeros(len(self.seats))
        by_seat[taken] = paid[firsts]
        unequal = paid != by_seat[seats]
        if unequal.any() and not noisy:
            agent = int(unequal.argmax())
            raise DrmgError(
                f"{self.individuals[agent]} was paid {paid[agent]:g} and another agent of its type "
                f"{by_seat[seats[agent]]:g} for the same action, but in a game over counts they earn the same"
            )
        row = self.row_of(np.bincount(seats, minlength=len(self.seats)))
        return list(by_seat[self.stand_in[row]].tolist())

    def individual_position(self, agent: int | str) -> int:
        if isinstance(agent, int | np.integer) and 0 <= agent < sum(self.population):
            return int(agent)
        if agent in self.individuals:
            return self.individuals.index(agent)
        first = self.individuals[0]
        last = self.individuals[-1]
        raise DrmgError(f"there is no agent {agent!r}; the agents run from {first} to {last}, numbered from 0")

    def seat_names(self, prefix: str) -> list[str]:
        """Column headers, such as count_car_highway."""
        names = [f"{prefix}_{kind}_{action}" for kind, action in self.seats]
        if len(set(names)) < len(names):
            raise DrmgError(f"two of the columns {', '.join(names)} would share a name; rename a type or an action")
        return names

    def row_label(self, node: int, choice: int) -> tuple[Label, ...]:
        """The counts, one a seat."""
        return tuple(self.counts[choice].tolist())

    def joint_actions(self, node: int) -> list[tuple[Label, ...]]:
        return list(map(tuple, self.counts.tolist()))

    def count_columns(self, choices: Ints) -> dict[str, Ints]:
        return dict(zip(self.seat_names("count"), self.counts[choices].T, strict=True))

    def reward_columns(self, headers: Sequence[str], choices: Ints, rewards: Floats) -> dict[str, Floats]:
        earned = np.where(self.counts[choices] > 0, rewards, np.nan)
        return dict(zip(self.seat_names("reward"), earned.T, strict=True))

    def describe_row(self, row: int) -> str:
        node = int(self.node_of_row(row))
        counts = zip(self.seats, self.counts[row - self.row_start[node]].tolist(), strict=True)
        listed = ", ".join(f"{count} {kind} on {action!r}" for (kind, action), count in counts if count)
        return f"{self.describe_node(node)}, with {listed}"

    def action_positions(self, nodes: Ints, choices: Ints) -> NoReturn:
        raise DrmgError("this needs one action an agent, not counts of actions; use by_joint_action() first")

    def choices_of(self, nodes: Ints, positions: Ints) -> NoReturn:
        self.action_positions(nodes, positions)

    def by_joint_action(self) -> tuple[Layout, Ints, Ints]:
        """The layout with one agent an individual, and its joint actions' count rows (n,) and seats (n, agents)."""
        limits.refuse_past(limits.MOST_AGENTS, sum(self.population), "the agents to write out by joint action")
        kinds = np.repeat(np.arange(len(self.agents)), self.population)
        written = Layout.from_masks(
            horizon=self.horizon,
            layers=self.layers,
            states=self.states,
            agents=self.individuals,
            actions=[self.actions[kind] for kind in kinds],
            terminal=self.terminal,
        )
        options = np.bincount(self.owner)
        seats = np.indices(options[kinds].tolist()).reshape(len(kinds), -1).T + starts_of(options)[kinds]
        counts = np.stack([(seats == seat).sum(axis=1) for seat in range(len(self.owner))], axis=1)
        return written, self.row_of(counts), seats


def _splits(total: int, parts: int) -> Ints:
    """(n, parts): every way to share out `total`, from all in the first part to all in the last."""
    splits = np.full((1, 1), total)
    for _ in range(parts - 1):
        sizes = splits[:, -1] + 1
        splits = np.repeat(splits, sizes, axis=0)
        rest = runs(np.zeros_like(sizes), sizes)
        splits = np.column_stack([splits[:, :-1], splits[:, -1] - rest, rest])
    return splits
