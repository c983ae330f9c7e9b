"""An OpenSpiel game as an exact `MarkovGame`."""

import random
from collections.abc import Callable, Mapping
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from drmg.adapters.extras import optional
from drmg.adapters.keys import END, KeyFunction, checked_key_function, chosen_key
from drmg.adapters.openspiel_key_check import Reached, check_key, openings
from drmg.adapters.openspiel_table import Table, make_move, menu_of
from drmg.kernels.arrays import ints, runs
from drmg.model.coded_game import game_from_row_numbers
from drmg.model.environment import usual_length
from drmg.model.errors import Argument, DrmgError, TooLargeError, whole_number
from drmg.model.game import MarkovGame
from drmg.model.layout import NO_HORIZON, Layout, check_size

_DISTANT_LIMIT = 1_000_000
_TWIN_EPISODES = 200
_FEWEST_CHECKS = 10_000


def from_openspiel(
    game: Any,
    *,
    horizon: int,
    state: KeyFunction | None = None,
    initial: Any = None,
    discount: float = 1.0,
    max_rows: int = 1_000_000,
    checks: int | None = None,
) -> MarkovGame:
    """Every state that play can reach, with chance nodes summed out. A reward is the change in `returns()`.

    Actions are OpenSpiel's numbers, and a player with no move has the one action -1. All endings are the state "end".
    `horizon` replaces the game's own `horizon` parameter, unless the game pays out when that runs out.

    state: a function from an OpenSpiel state to its label; `str` by default.
    max_rows: the most joint actions of all states together. A larger game is cut to the states that play can reach
        at each step of the horizon, and is refused if those have more too.
    checks: how many moves to replay from other histories with the same label. One that differs from the table
        raises ContradictionError. By default 10,000, or a quarter of the joint actions if that is more.
    """
    pyspiel = optional("pyspiel")
    if not isinstance(game, pyspiel.Game):
        raise DrmgError(f"from_openspiel takes what pyspiel.load_game returns, not {type(game).__name__}")
    checked_key_function(state)
    horizon = check_size(horizon, 1, game.num_players())
    checks = None if checks is None else whole_number("checks", checks)
    kind = game.get_type()
    kinds = pyspiel.GameType
    if kind.dynamics == kinds.Dynamics.MEAN_FIELD or kind.chance_mode == kinds.ChanceMode.SAMPLED_STOCHASTIC:
        raise DrmgError(f"{kind.short_name} does not list its chance outcomes, so it cannot be tabulated")
    if kind.information == kinds.Information.IMPERFECT_INFORMATION and state is None:
        raise DrmgError(
            f"{kind.short_name} hides information from its players, but in a Markov game all see the state. "
            "To solve it with everything in view, pass state=str"
        )
    key = str if state is None else lambda position: chosen_key(state(position))
    pays_early = kind.reward_model == kinds.RewardModel.REWARDS
    new_table = partial(Table, key=key, pays_early=pays_early, max_rows=whole_number("max_rows", max_rows, 1))
    for source in (_without_time_limit(game, horizon), game):
        table = _tabulated(partial(new_table, source), horizon, initial)
        tabular = _game_of(table, horizon, initial, discount=discount, name=kind.short_name)
        starts = [] if initial is None else _starts(table, tabular)
        # From a later start, the game's own time limit is nearer.
        moves_made = max((position.move_number() for _, position in starts), default=0)
        if source is game or not moves_made or _without_time_limit(game, horizon + moves_made) is not game:
            break
    budget = max(_FEWEST_CHECKS, table.first_row[-1] // 4) if checks is None else checks
    depth = usual_length(horizon, tabular.discount)
    if initial is None or not table.steps:
        check_key(table, openings(table), depth, budget)
    if starts:
        check_key(table, starts, depth, budget)
    return tabular


def _tabulated(new_table: Callable[[], Table], horizon: int, initial: Any) -> Table:
    """The whole game if it fits, and otherwise what the horizon needs."""
    table = new_table()
    try:
        table.list_all(usual_length(horizon, 1.0))
        return table
    except TooLargeError as error:
        if horizon == NO_HORIZON or (initial is None and table.within_horizon):
            raise
        if isinstance(initial, list | np.ndarray):
            raise TooLargeError(
                error, ". To list only what the horizon needs, give ", Argument("initial"), " by label"
            ) from None
    labels = [label for label in (initial if isinstance(initial, Mapping) else [initial]) if label != END]
    if not labels:
        raise DrmgError(Argument("initial"), " names no state in which anyone moves")
    table = new_table()
    table.list_steps(horizon, None if initial is None else new_table().find(labels))
    return table


def _starts(table: Table, game: MarkovGame) -> Reached:
    states = np.flatnonzero(game.initial[: len(table.positions)]).tolist()
    return [(state, table.positions[state]) for state in states]


def _without_time_limit(game: Any, horizon: int) -> Any:
    """The game with its own move counter out of reach, unless running out is one of the ways in which it pays."""
    parameters = game.get_parameters()
    if not isinstance(parameters.get("horizon"), int) or parameters["horizon"] < 0:
        return game
    lifted = optional("pyspiel").load_game(game.get_type().short_name, parameters | {"horizon": _DISTANT_LIMIT})
    rng = random.Random(0)
    # A counter may also count the opening chance moves.
    if parameters["horizon"] <= horizon + game.num_players():
        for _ in range(_TWIN_EPISODES):
            timed = game.new_initial_state()
            untimed = lifted.new_initial_state()
            before = list(timed.returns())
            while not timed.is_terminal():
                if timed.is_chance_node():
                    outcome = rng.choice(timed.chance_outcomes())[0]
                    timed.apply_action(outcome)
                    untimed.apply_action(outcome)
                else:
                    joint = [rng.choice(own) for own in menu_of(timed)]
                    before = list(timed.returns())
                    make_move(timed, joint)
                    make_move(untimed, joint)
            if list(timed.returns()) not in (before, list(untimed.returns())):
                return game
    return lifted


def _game_of(table: Table, horizon: int, initial: Any, **settings: Any) -> MarkovGame:
    agents = table.game.num_players()
    count = len(table.labels)
    sizes = np.diff(table.rows.starts) // 3
    following, probability, reward = (table.rows.cells[part::3] for part in range(3))
    # A cut game keeps the ending that the whole game has, so that the worst case can still move mass there.
    ends = int(bool(table.steps) or min(following) < 0 or any(state < 0 for state, _, _ in table.starts))
    if ends and END in table.numbers:
        raise DrmgError(f"the label {END!r} is kept for the terminal state, so state= must not return it")
    actions = [sorted({action for menu in table.menus for action in menu[agent]}) for agent in range(agents)]
    places = [{action: place for place, action in enumerate(own)} for own in actions]
    check_size(horizon, count + ends, agents)
    layers = horizon if table.steps else 1
    steps = table.steps or [list(range(count))]
    nodes = np.sort(np.concatenate([ints(level) * layers + step for step, level in enumerate(steps)]))
    node_states = nodes // layers
    menus = [table.menus[state] for state in node_states.tolist()]
    options = np.zeros(((count + ends) * layers, agents), np.int64)
    options[nodes] = [[len(own) for own in menu] for menu in menus]
    legal = [places[agent][action] for menu in menus for agent, own in enumerate(menu) for action in own]
    layout = Layout(
        horizon,
        layers,
        (*table.labels, *[END] * ends),
        tuple(f"player_{agent}" for agent in range(agents)),
        tuple(map(tuple, actions)),
        np.arange(count + ends) == count,
        options,
        np.array(legal, np.int32),
    )
    if initial is None:
        if any(any(paid) for _, _, paid in table.starts):
            raise DrmgError(
                "the game may pay before anyone moves, which would be lost: choose a start with ", Argument("initial")
            )
        initial = np.zeros(count + ends)
        for state, chance, _ in table.starts:
            initial[state] += chance
    rewards = np.fromiter(chain.from_iterable(reward), np.float64).reshape(-1, agents)
    # Each node has its state's rows, and so a state that play can be in at several steps has them several times.
    first_row = ints(table.first_row)
    listed_rows = runs(first_row[node_states], np.diff(first_row)[node_states])
    outcomes = runs(ints(table.rows.starts)[listed_rows] // 3, sizes[listed_rows])
    row = np.repeat(np.arange(len(listed_rows)), sizes[listed_rows])
    next_state = np.array(following)[outcomes] % (count + ends)
    chances = np.array(probability)[outcomes]
    return game_from_row_numbers(layout, row, next_state, chances, rewards[outcomes].T, initial=initial, **settings)
