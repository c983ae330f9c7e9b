"""Numbers for the states and joint actions that a learner meets one step at a time."""

import math
from collections.abc import Sequence

import numpy as np

from drmg.estimation.counts import Counts, grown
from drmg.kernels.arrays import Flags, Ints, indices, ints
from drmg.model import limits
from drmg.model.environment import Legal
from drmg.model.errors import ContradictionError, DrmgError, UnknownStateError
from drmg.model.layout import Label, Layout, check_size, choice_from_menu, joint_from_menu

Menu = tuple[tuple[Label, ...], ...]


class Atlas:
    """For a layout that is known from the start."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.horizon, self.layers, self.agents = layout.horizon, layout.layers, layout.agents
        self.labels: Sequence[Label] = layout.states
        self.row_start, self.row_count = layout.row_start, layout.row_count
        self.additions = self.renumberings = 0

    @property
    def layout(self) -> Layout:
        return self._layout

    def node(self, step: int, state: int) -> int:
        return state * self.layers + (step if self.layers > 1 else 0)

    def place(self, label: Label, step: int, terminated: bool, legal: Legal | None, *, last: bool) -> int:
        """The number of a state met before `step`. If `last`, nobody will act there in this episode."""
        try:
            state = self._layout.state_position(label)
        except UnknownStateError as error:
            raise ContradictionError(str(error)) from None
        if terminated and not self.is_terminal(state):
            raise ContradictionError(f"the episode ended in state {label!r}, which is not terminal in the game")
        if step < self.horizon and not self._layout.present[self.node(step, state)]:
            raise ContradictionError(f"state {label!r} does not occur at step {step} of the game")
        return state

    def is_terminal(self, state: int) -> bool:
        return bool(self._layout.terminal[state])

    def menu(self, node: int) -> Menu:
        return self._layout.legal_actions(node)

    def joint_action(self, node: int, choice: int, rng: np.random.Generator | None = None) -> tuple[Label, ...]:
        return self._layout.joint_action(node, choice, rng)

    def choice(self, node: int, joint_action: Sequence[Label]) -> int:
        return self._layout.choice_of(node, joint_action)


class GrowingAtlas(Atlas):
    """For states that are found as they come. It keeps `counts` in step with its rows."""

    def __init__(self, horizon: int, layers: int, agents: Sequence[str], actions: Legal, counts: Counts) -> None:
        self.horizon, self.layers, self.agents = horizon, layers, tuple(agents)
        self.actions: Menu = tuple(tuple(own) for own in actions)
        for agent, own in zip(self.agents, self.actions, strict=True):
            if not own or len(set(own)) < len(own):
                raise DrmgError(f"agent {agent} needs at least one action, each listed once, not {own!r}")
        self.labels: list[Label] = []
        self.row_start, self.row_count = np.zeros(1, np.int64), 0
        self.additions = self.renumberings = 0
        self._counts = counts
        self._numbers: dict[tuple[Label, bool], int] = {}
        self._menus: list[Menu] = []
        # States seen only as an episode's last, with every action allowed until someone acts there.
        self._unconfirmed: set[int] = set()
        # States known only from a log, which may have turned their labels into text.
        self._logged: dict[tuple[str, bool], int] = {}
        self._built = -1

    @property
    def layout(self) -> Layout:
        if self._built != self.additions:
            if not self.row_count:
                raise DrmgError("no state has been seen yet: start an episode first")
            lookups = [{label: place for place, label in enumerate(own)} for own in self.actions]
            places = {
                menu: [lookup[label] for lookup, own in zip(lookups, menu, strict=True) for label in own] * self.layers
                for menu in set(self._menus)
            }
            options = ints([[len(own) for own in menu] for menu in self._menus])
            legal = indices([place for menu in self._menus for place in places[menu]])
            names = self.horizon, self.layers, tuple(self.labels), self.agents, self.actions
            self._layout = Layout(*names, options[:, 0] == 0, np.repeat(options, self.layers, axis=0), legal)
            self._built = self.additions
        return self._layout

    def place(self, label: Label, step: int, terminated: bool, legal: Legal | None, *, last: bool) -> int:
        try:
            state = self._numbers.get((label, terminated))
        except TypeError:
            raise DrmgError(f"a state must be hashable, such as a string or a tuple, not {label!r}") from None
        if state is None and self._logged and (state := self._logged.pop((str(label), terminated), None)) is not None:
            del self._numbers[self.labels[state], terminated]
            self._numbers[label, terminated], self.labels[state] = state, label
            self.additions += 1
        if state is not None and (last or terminated):
            return state
        menu = ((),) * len(self.agents) if terminated else self.actions if legal is None else tuple(map(tuple, legal))
        if state is not None and menu == self._menus[state]:
            self._unconfirmed.discard(state)
            return state
        menu = menu if terminated else self._checked(menu, label)
        if state is None:
            state = self._add(label, terminated, menu)
            if last:
                self._unconfirmed.add(state)
        elif menu != self._menus[state]:
            if state not in self._unconfirmed:
                raise ContradictionError(
                    f"state {label!r} has offered the actions {self._menus[state]} and now offers {menu}, "
                    "so the state does not hold all that matters: add what is missing to it"
                )
            self._confirm(state, menu)
        if not last:
            self._unconfirmed.discard(state)
        return state

    def found(self) -> list[tuple[Label, bool, Menu, bool]]:
        """The arguments with which `place` would find the same states again: label, terminated, legal and last."""
        played = sorted(self._numbers.items(), key=lambda entry: entry[1])
        return [(*key, self._menus[state], state in self._unconfirmed) for key, state in played]

    def place_logged(self, labels: Sequence[Label], terminal: Flags) -> Ints:
        """The numbers of a log's states. New ones allow every action until play meets them."""
        known = {(str(label), self.is_terminal(state)): state for state, label in enumerate(self.labels)}
        keys = list(zip(map(str, labels), terminal.tolist(), strict=True))
        for label, key in zip(labels, keys, strict=True):
            if key not in known:
                known[key] = self._logged[key] = self.place(label, 0, key[1], None, last=True)
        return ints([known[key] for key in keys])

    def is_terminal(self, state: int) -> bool:
        return not self._menus[state][0]

    def menu(self, node: int) -> Menu:
        return self._menus[node // self.layers]

    def joint_action(self, node: int, choice: int, rng: np.random.Generator | None = None) -> tuple[Label, ...]:
        return joint_from_menu(self.menu(node), choice)

    def choice(self, node: int, joint_action: Sequence[Label]) -> int:
        return choice_from_menu(self.menu(node), joint_action)

    def _checked(self, menu: Menu, label: Label) -> Menu:
        """The menu in the order of `actions`."""
        if len(menu) == len(self.actions):
            ordered = tuple(tuple(a for a in own if a in given) for own, given in zip(self.actions, menu, strict=True))
            if all(own and len(own) == len(set(given)) for own, given in zip(ordered, menu, strict=True)):
                return ordered
        raise DrmgError(
            f"in state {label!r}, legal must give each agent some of its actions {self.actions}, not {menu}"
        )

    def _add(self, label: Label, terminated: bool, menu: Menu) -> int:
        state, size = len(self.labels), math.prod(map(len, menu))
        check_size(self.horizon, state + 1, len(self.agents))
        limits.refuse_past(limits.MOST_STAGE_PAYOFFS, size * len(self.agents), "one state's joint actions × agents")
        limits.refuse_past(limits.MOST_LEARNED_ROWS, self.row_count + size * self.layers, "the rows found so far")
        first = state * self.layers + 1
        if first + self.layers > len(self.row_start):
            self.row_start = grown(self.row_start, 2 * (first + self.layers))
        self.row_start[first : first + self.layers] = self.row_count + size * np.arange(1, self.layers + 1)
        self.row_count += size * self.layers
        self._counts.hold_rows(self.row_count)
        self._numbers[label, terminated] = state
        self.labels.append(label)
        self._menus.append(menu)
        self.additions += 1
        return state

    def _move_rows(self, state: int, begin: int, end: int, menu: Menu) -> None:
        """Give a state the rows of another menu, keeping what a log has counted in them."""
        before, old, size = self._counts.tally, self._menus[state], math.prod(map(len, menu))
        source, target = [], []
        for row in np.flatnonzero(before.visits[begin:end]).tolist():
            layer, choice = divmod(row, (end - begin) // self.layers)
            joint = joint_from_menu(old, choice)
            if not all(action in own for action, own in zip(joint, menu, strict=True)):
                raise ContradictionError(
                    f"the log takes {joint} in state {self.labels[state]!r}, which offers only the actions {menu}"
                )
            source.append(begin + row)
            target.append(begin + layer * size + choice_from_menu(menu, joint))
        self._counts.replace_rows(begin, end, size * self.layers)
        parts = ((each.rows.start, each.rows.stop, each.visits, each.room) for each in (before, self._counts.tally))
        for earlier, later in zip(*parts, strict=True):
            later[target] = earlier[source]

    def _confirm(self, state: int, menu: Menu) -> None:
        first, stop, size = state * self.layers, (state + 1) * self.layers, math.prod(map(len, menu))
        begin, end = int(self.row_start[first]), int(self.row_start[stop])
        self._move_rows(state, begin, end, menu)
        shift = size * self.layers - (end - begin)
        self.row_start[first:stop] = begin + size * np.arange(self.layers)
        self.row_start[stop : len(self.labels) * self.layers + 1] += shift
        self.row_count += shift
        self._menus[state] = menu
        self.additions += 1
        self.renumberings += 1
