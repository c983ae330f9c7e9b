"""A state-action space whose states are found as play meets them."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from drmg.kernels.arrays import Flags, Floats, Ints, grown, indices, ints, starts_of
from drmg.model import limits
from drmg.model.errors import ContradictionError, DrmgError
from drmg.model.labels import Label, LabelIndex
from drmg.model.layout import (
    NO_HORIZON,
    Layout,
    Legal,
    StateActionSpace,
    changing_without_horizon,
    check_size,
    choice_from_menu,
    joint_from_menu,
)

# Each agent's actions in one state.
Menu = tuple[tuple[Label, ...], ...]

# A state with more joint actions than this gets rows for a few of them at first, and for more as those are tried.
_FEW_JOINT_ACTIONS = 64


class RowData(Protocol):
    """Whatever is kept for each row, and must follow when rows are added or renumbered."""

    @property
    def visits(self) -> Floats: ...

    def hold_rows(self, count: int) -> None: ...

    def renumber(self, source: Ints) -> None:
        """Row k takes over what row `source[k]` held, or is empty if that is -1."""


class GrowingLayout(StateActionSpace):
    """Each state has the actions that it *offers*, and among those the ones that are *open*, which have rows.

    Nothing is known of an action never taken in a state, so one open action stands for all such. `widen` restores
    that spare action where play has used it, and must come before any bound is worked out.
    """

    def __init__(self, horizon: int, layers: int, agents: Sequence[str], actions: Legal, data: RowData) -> None:
        if layers == NO_HORIZON:
            raise changing_without_horizon()
        self.horizon = horizon
        self.layers = layers
        self.agents = tuple(agents)
        self.actions: Menu = tuple(tuple(own) for own in actions)
        for agent, own in zip(self.agents, self.actions, strict=True):
            if not own or len(set(own)) < len(own):
                raise DrmgError(f"agent {agent} needs at least one action, each listed once, not {own!r}")
        self.states: list[Label] = []
        self.row_start = np.zeros(1, np.int64)
        self.row_count = 0
        self.data = data
        self._offered: list[Menu] = []
        self._open: list[Menu] = []
        self._narrow = False  # whether some state offers more than is open
        # A label may both end episodes and go on, so there is an index for each, by `terminated`.
        self._numbers = LabelIndex(), LabelIndex()
        # States known only from a log or a saved run, which may have turned their labels into text.
        self._logged = LabelIndex(), LabelIndex()
        self._unmet: set[int] = set()
        # States seen only as an episode's last, with every action allowed until someone acts there.
        self._unconfirmed: set[int] = set()
        self._snapshots: dict[str, tuple[int, Layout]] = {}
        self._rows_checked = 0
        self._joint_actions: dict[tuple[Menu, int], tuple[Label, ...]] = {}

    @property
    def layout(self) -> Layout:
        return self._snapshot("open", self._open)

    @property
    def offered(self) -> Layout:
        return self._snapshot("offered", self._offered) if self._narrow else self.layout

    def place(self, label: Label, step: int, terminated: bool, legal: Legal | None, *, last: bool) -> int:
        state = self._numbers[terminated].exactly(label)
        if state < 0 and self._unmet:
            state = self._adopt(label, terminated)
        if state >= 0 and (last or terminated):
            return state
        if terminated and self.layers > 1 and step == self.horizon and self._numbers[False].exactly(label) >= 0:
            # A time limit that is marked as an ending would invent a terminal state.
            return self._numbers[False].exactly(label)
        if terminated:
            return self._add(label, terminated, ((),) * len(self.agents))
        menu = self.actions if legal is None else tuple(map(tuple, legal))
        if state < 0 or menu != self._offered[state]:
            menu = self._checked(menu, label)
        if state < 0:
            state = self._add(label, terminated, menu)
            if last:
                self._unconfirmed.add(state)
        elif menu != self._offered[state]:
            self._confirm(state, menu)
        if not last:
            self._unconfirmed.discard(state)
        return state

    def place_logged(self, labels: Sequence[Label], terminal: Flags) -> Ints:
        """The numbers of a log's states. New ones allow every action until play meets them."""
        numbers = np.empty(len(labels), np.int64)
        for ended in (False, True):
            among = np.flatnonzero(terminal == ended)
            numbers[among] = self._numbers[ended].find_all([labels[position] for position in among.tolist()])
        for position in np.flatnonzero(numbers < 0).tolist():
            ended = bool(terminal[position])
            state = numbers[position] = self.place(labels[position], 0, ended, None, last=True)
            self.expect_by_text(state)
        return numbers

    def expect_by_text(self, state: int) -> None:
        """The state's label may be only the text of the one that play will give it."""
        self._logged[self.is_terminal(state)].add(self.states[state], state)
        self._unmet.add(state)

    def found(self) -> list[tuple[Label, bool, Menu, bool]]:
        """The arguments with which `place` would find the same states again: label, terminated, legal and last."""
        return [
            (label, self.is_terminal(state), self._offered[state], state in self._unconfirmed)
            for state, label in enumerate(self.states)
        ]

    def is_terminal(self, state: int) -> bool:
        return not self._offered[state][0]

    def joint_action(self, node: int, choice: int, rng: np.random.Generator | None = None) -> tuple[Label, ...]:
        asked = self._open[node // self.layers], choice
        return self._joint_actions.get(asked) or self._joint_actions.setdefault(asked, joint_from_menu(*asked))

    def choice_of(self, node: int, joint_action: Sequence[Label]) -> int:
        """It opens the actions if need be, which renumbers rows."""
        state = node // self.layers
        offered = self._offered[state]
        if self._open[state] is not offered:
            joint_action = joint_from_menu(offered, choice_from_menu(offered, joint_action))
            parts = zip(offered, self._open[state], joint_action, strict=True)
            wider = tuple(own if action in own else _doubled(every, own, action) for every, own, action in parts)
            if wider != self._open[state]:
                self._open_more(state, wider)
        return choice_from_menu(self._open[state], joint_action)

    def offered_choice(self, state: int, choice: int) -> int:
        if self._open[state] is self._offered[state]:
            return choice
        return choice_from_menu(self._offered[state], joint_from_menu(self._open[state], choice))

    def rows_of(self, step: Ints, state: Ints, offered_choice: Ints) -> Ints:
        """It opens the actions if need be, which renumbers rows."""
        if not self._narrow:
            return self.layout.rows_of(step, state, offered_choice)
        nodes = self.nodes(step, state)
        positions = self.offered.action_positions(nodes, offered_choice)
        closed = self.layout.choices_of(nodes, positions) < 0
        wanted: dict[int, list[set[Label]]] = {}
        for number, *joint in np.unique(np.column_stack([state, positions])[closed], axis=0).tolist():
            chosen = wanted.setdefault(number, [set(own) for own in self._open[number]])
            for own, actions, position in zip(chosen, self.actions, joint, strict=True):
                own.add(actions[position])
        self._reopen({number: _among(self._offered[number], chosen) for number, chosen in wanted.items()})
        return self.layout.rows_of(step, state, self.layout.choices_of(nodes, positions))

    def widen(self) -> None:
        self._reopen(self._wider_menus())

    def widened(self) -> GrowingLayout:
        """As `widen` would leave it, with a copy of the data if anything changes. This one stays as it is."""
        wider = self._wider_menus()
        if not wider:
            return self
        other = copy.copy(self)
        other.data = copy.copy(self.data)
        other._open = self._open.copy()
        other._snapshots = {}
        other._reopen(wider)
        return other

    def _wider_menus(self) -> dict[int, Menu]:
        """Twice as many open actions, for each agent that has taken all of its own in a state."""
        if not self._narrow:
            return {}
        layout = self.layout
        rows = np.flatnonzero(self.data.visits[: self.row_count])
        nodes = layout.node_of_row(rows)
        positions = layout.action_positions(nodes, rows - layout.row_start[nodes])
        wider: dict[int, Menu] = {}
        for agent, own in enumerate(self.actions):
            taken = np.unique(nodes // self.layers * len(own) + positions[:, agent]) // len(own)
            options = layout.options[:: self.layers, agent]
            used_up = np.bincount(taken, minlength=len(options)) == options
            for state in np.flatnonzero(used_up & (options < self.offered.options[:: self.layers, agent])).tolist():
                menu = list(wider.get(state, self._open[state]))
                menu[agent] = _doubled(self._offered[state][agent], menu[agent])
                wider[state] = tuple(menu)
        return wider

    def _snapshot(self, name: str, menus: list[Menu]) -> Layout:
        if name not in self._snapshots or self._snapshots[name][0] != self.additions:
            if not self.row_count:
                raise DrmgError("no state has been seen yet: start an episode first")
            lookups = [{label: place for place, label in enumerate(own)} for own in self.actions]
            places = {
                menu: indices([lookup[label] for lookup, own in zip(lookups, menu, strict=True) for label in own])
                for menu in set(menus)
            }
            options = ints([[len(own) for own in menu] for menu in menus])
            legal = np.concatenate([places[menu] for menu in menus])
            layout = Layout(
                self.horizon, 1, tuple(self.states), self.agents, self.actions, options[:, 0] == 0, options, legal
            )
            self._snapshots[name] = self.additions, layout if self.layers == 1 else layout.by_step()
        return self._snapshots[name][1]

    def _adopt(self, label: Label, terminated: bool) -> int:
        """The state that a log showed under this label's text, which now takes the label itself. Otherwise -1."""
        state = self._logged[terminated].find(label)
        if state not in self._unmet:
            return -1
        self._unmet.discard(state)
        self.states[state] = label
        self._numbers[terminated].add(label, state)
        self.additions += 1
        return state

    def _checked(self, menu: Menu, label: Label) -> Menu:
        """The menu in the order of `actions`."""
        if menu is self.actions:
            return menu
        if len(menu) == len(self.actions):
            ordered = _among(self.actions, menu)
            if all(own and len(own) == len(set(given)) for own, given in zip(ordered, menu, strict=True)):
                return ordered
        raise DrmgError(
            f"in state {label!r}, legal must give each agent some of its actions {self.actions}, not {menu}"
        )

    def _add(self, label: Label, terminated: bool, menu: Menu) -> int:
        try:
            hash(label)
        except TypeError:
            raise DrmgError(f"a state must be hashable, such as a string or a tuple, not {label!r}") from None
        state = len(self.states)
        check_size(self.horizon, state + 1, len(self.agents))
        opened = self._first_open(menu)
        size = _size(opened)
        self._refuse_past_limits(self.row_count + size * self.layers)
        first = state * self.layers + 1
        if first + self.layers > len(self.row_start):
            self.row_start = grown(self.row_start, 2 * (first + self.layers))
        self.row_start[first : first + self.layers] = self.row_count + size * np.arange(1, self.layers + 1)
        self.row_count += size * self.layers
        self.data.hold_rows(self.row_count)
        self._numbers[terminated].add(label, state)
        self.states.append(label)
        self._offered.append(menu)
        self._open.append(opened)
        self.additions += 1
        return state

    def _first_open(self, menu: Menu) -> Menu:
        limits.refuse_past(limits.MOST_STAGE_PAYOFFS, _size(menu) * len(menu), "one state's joint actions × agents")
        if _size(menu) <= _FEW_JOINT_ACTIONS:
            return menu
        self._narrow = True
        return tuple(own[:2] for own in menu)

    def _refuse_past_limits(self, rows: int) -> None:
        if rows > min(1.1 * self._rows_checked, limits.MOST_LEARNED_ROWS):
            limits.refuse_past_learned_rows(rows, len(self.agents))
            self._rows_checked = rows

    def _confirm(self, state: int, menu: Menu) -> None:
        """Give a state its real actions, keeping what a log has counted there."""
        label = self.states[state]
        if state not in self._unconfirmed:
            raise ContradictionError(
                f"state {label!r} has offered the actions {self._offered[state]} and now offers {menu}, "
                "so the state does not hold all that matters: add what is missing to it"
            )
        chosen = [set(own) for own in self._first_open(menu)]
        for _, _, joint in self._visited(state):
            if not all(action in own for action, own in zip(joint, menu, strict=True)):
                raise ContradictionError(
                    f"the log takes {joint} in state {label!r}, which offers only the actions {menu}"
                )
            for own, action in zip(chosen, joint, strict=True):
                own.add(action)
        self._offered[state] = menu
        self._reopen({state: _among(menu, chosen)})

    def _visited(self, state: int) -> list[tuple[int, int, tuple[Label, ...]]]:
        """The state's rows that hold data, each with its layer and joint action."""
        begin = int(self.row_start[state * self.layers])
        size = _size(self._open[state])
        rows = np.flatnonzero(self.data.visits[begin : begin + size * self.layers]).tolist()
        return [(begin + row, row // size, joint_from_menu(self._open[state], row % size)) for row in rows]

    def _open_more(self, state: int, menu: Menu) -> None:
        """A state that was only just found takes more rows in place. Renumbering at each new state is quadratic."""
        if self.layers > 1 or state < len(self.states) - 1 or self._visited(state):
            self._reopen({state: menu})
            return
        rows = int(self.row_start[state]) + _size(menu)
        self._refuse_past_limits(rows)
        self.data.hold_rows(rows)
        self.row_start[state + 1] = rows
        self.row_count = rows
        self._open[state] = self._offered[state] if menu == self._offered[state] else menu
        self.additions += 1

    def _reopen(self, menus: Mapping[int, Menu]) -> None:
        """Give some states the rows of other menus, which hold every action taken there."""
        if not menus:
            return
        before = self.row_start[: len(self.states) * self.layers + 1]
        sizes = np.diff(before).reshape(-1, self.layers)
        for state, menu in menus.items():
            sizes[state] = _size(menu)
        after = starts_of(sizes)
        self._refuse_past_limits(int(after[-1]))
        source = np.arange(after[-1]) + np.repeat(before[:-1] - after[:-1], sizes.ravel())
        for state, menu in menus.items():
            first = state * self.layers
            source[after[first] : after[first + self.layers]] = -1
            for row, layer, joint in self._visited(state):
                source[after[first + layer] + choice_from_menu(menu, joint)] = row
        for state, menu in menus.items():
            self._open[state] = self._offered[state] if menu == self._offered[state] else menu
        self.data.renumber(source)
        self.row_start = after
        self.row_count = int(after[-1])
        self.additions += 1
        self.renumberings += 1


def _size(menu: Menu) -> int:
    return math.prod(map(len, menu))


def _among(menu: Menu, chosen: Sequence[Sequence[Label] | set[Label]]) -> Menu:
    return tuple(tuple(action for action in own if action in kept) for own, kept in zip(menu, chosen, strict=True))


def _doubled(offered: tuple[Label, ...], opened: tuple[Label, ...], *wanted: Label) -> tuple[Label, ...]:
    kept = {*opened, *wanted}
    kept.update([action for action in offered if action not in kept][: len(opened) - len(wanted)])
    return tuple(action for action in offered if action in kept)
