"""A game from PRISM's or Storm's files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from drmg.io.compression import unpacked_name
from drmg.io.drn_file import read_drn
from drmg.io.explicit_actions import joint_actions, lone_actions
from drmg.io.explicit_model import ExplicitModel, Moves
from drmg.io.explicit_objective import chosen_rewards, goal_states
from drmg.io.prism_files import read_prism
from drmg.io.words import error_at
from drmg.kernels.arrays import Flags, Floats, Ints
from drmg.model.coded import Coded, layout_from_codes, refuse_missing_rows
from drmg.model.coded_game import game_from_row_numbers
from drmg.model.errors import Argument, DrmgError, Message, tell_user
from drmg.model.game import MarkovGame, start_distribution
from drmg.model.labels import some_labels
from drmg.model.layout import Layout, check_size
from drmg.model.limits import SUM_TOLERANCE

# Probabilities that are written to six significant digits may sum this far from 1.
_ROUNDING = 1e-5


def game_from_model_file(
    path: Path, *, horizon: int | None, initial: Any, discount: float, goal: object = None, rewards: object = None
) -> MarkovGame:
    if horizon is None:
        endless = Argument("horizon", float("inf"), python="horizon=math.inf")
        raise DrmgError(f"{path} holds no horizon: give ", Argument("horizon"), " a number of steps, or ", endless)
    horizon = check_size(horizon, 1, 1)
    if goal is not None and rewards is not None:
        raise DrmgError(
            "give ", Argument("goal"), " or ", Argument("rewards"), ", not both: a goal replaces the rewards"
        )
    name = unpacked_name(path)
    read = read_drn if name.suffix.lower() == ".drn" else read_prism
    model = read(path, with_rewards=goal is None)

    moves = _summing_to_one(model)
    if goal is None:
        reached = np.zeros(model.states, bool)
        paid = chosen_rewards(model, rewards)
    else:
        reached = goal_states(model, goal)
        paid = [np.zeros(len(moves.choice))] * (model.players or 1)
    layout, row = _layout(model, reached, horizon)
    start = _start(model, layout, initial, reached)

    row = row[moves.choice]
    kept = row >= 0
    bounds = [] if model.moves.lower is model.moves.upper else [moves.lower[kept], moves.upper[kept]]
    with _naming(path):
        game = game_from_row_numbers(
            layout,
            row[kept],
            moves.next_state[kept],
            None if bounds else moves.lower[kept],
            [own[kept] for own in paid],
            bounds,
            initial=start,
            discount=discount,
            name=name.stem,
            fixed_rewards=goal is None and _one_reward_a_choice(moves, paid),
        )
    if stuck := np.flatnonzero(layout.terminal & ~reached).tolist():
        tell_user(f"{path} has no transitions from some states, so play ends there: {some_labels(stuck)}.")
    return game if goal is None else game.reaching(np.flatnonzero(reached).tolist())


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except DrmgError as error:
        raise type(error)(f"{path}: ", error) from None


def _summing_to_one(model: ExplicitModel) -> Moves:
    """The transitions, rescaled where rounding explains why a choice has no distribution."""
    moves = model.moves
    least = np.bincount(moves.choice, moves.lower)
    most = np.bincount(moves.choice, moves.upper)
    nearest = np.clip(1.0, least, most)
    error = np.abs(nearest - 1)
    if error.max() > _ROUNDING:
        choice = int((error > _ROUNDING).argmax())
        place = f"this choice of state {model.choices.state[choice]}"
        if moves.lower is moves.upper:
            why = f"the probabilities of {place} sum to {least[choice]:.9g}, not 1"
            why += ". If they are rates, drmg reads no CTMCs" * (len(least) <= model.states)
        else:
            why = f"the intervals of {place} hold no distribution: their lower ends sum to {least[choice]:.9g}"
            why += f" and their upper ends to {most[choice]:.9g}"
        raise error_at(model.path, model.choices.name.line[choice], why)
    if error.max() <= SUM_TOLERANCE / 2:
        return moves
    total = nearest[moves.choice]
    return moves._replace(lower=moves.lower / total, upper=moves.upper / total)


def _layout(model: ExplicitModel, reached: Flags, horizon: int) -> tuple[Layout, Ints]:
    """The layout in which goals are terminal, and each choice's row in it, or -1."""
    choices = model.choices
    if model.players is None:
        agents = ["agent"]
        actions = [lone_actions(choices)]
    else:
        agents = [f"player{number + 1}" for number in range(model.players)]
        actions = joint_actions(choices, model.players)
    playing = ~reached[choices.state]
    if not playing.any():
        raise DrmgError(f"every state of {model.path} that has transitions is a goal, so there is nothing to reach")
    state = Coded(range(model.states), choices.state[playing])
    played = [Coded(own.labels, own.codes[playing]) for own in actions]
    with _naming(model.path):
        layout, own_row = layout_from_codes(state, agents, played, horizon, None)
        refuse_missing_rows(layout, own_row)
    if len(own_row) > layout.row_count:
        repeated = np.ones(len(own_row), bool)
        repeated[np.unique(own_row, return_index=True)[1]] = False
        choices.name[playing].refuse(repeated, "the action {} does not tell this choice from another of its state")
    row = np.full(len(playing), -1)
    row[playing] = own_row
    return layout, row


def _start(model: ExplicitModel, layout: Layout, initial: Any, reached: Flags) -> Floats:
    choose = Message("give ", Argument("initial"), " to choose")
    if initial is None:
        marked = np.unique(model.labels.states_with("init")).tolist()
        if len(marked) > 1:
            raise DrmgError(f"{model.path} has several states labelled 'init': {some_labels(marked)}; ", choose)
        if not marked:
            tell_user(Message(f"No state of {model.path} is labelled 'init', so play starts in state 0; ", choose, "."))
        initial = marked[0] if marked else 0
    start = start_distribution(layout, initial)
    if len(arrived := np.flatnonzero(reached & (start > 0))):
        raise DrmgError(
            f"play in {model.path} starts in state {arrived[0]}, which is a goal already, so there is nothing to "
            "reach; choose another start with ",
            Argument("initial"),
        )
    return start


def _one_reward_a_choice(moves: Moves, paid: list[Floats]) -> bool:
    """Whether no reward depends on the next state."""
    example = np.empty(moves.choice.max() + 1, np.int64)
    example[moves.choice] = np.arange(len(moves.choice))
    return all(np.array_equal(own, own[example][moves.choice]) for own in paid)
