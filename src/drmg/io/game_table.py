"""Reading a game from a table with one row a transition."""

import difflib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from drmg.io.columns import Columns, naming_source
from drmg.io.endings import endings_of_game
from drmg.io.rounding import table_probabilities
from drmg.kernels.arrays import Flags, Ints, indices
from drmg.model import limits
from drmg.model.coded import Coded, layout_from_codes, refuse_missing_rows
from drmg.model.coded_game import game_from_row_numbers
from drmg.model.dense import refuse_terminal_reward, terminal_flags
from drmg.model.errors import Argument, DrmgError, Message, tell_user
from drmg.model.game import MarkovGame, start_distribution
from drmg.model.labels import Label, ending_label, label_text, some_labels
from drmg.model.layout import NO_HORIZON, Layout, changing_without_horizon, check_size

# Past this many states, a misspelt one's likely original is not looked for.
_MOST_COMPARED = 5_000


def game_from_table(
    frame: pd.DataFrame,
    horizon: int | None,
    initial: Any,
    terminal: Sequence[Label] | None,
    fixed_rewards: bool | None,
    **settings: Any,
) -> MarkovGame:
    with naming_source(frame):
        columns = Columns(frame, "game table", [terminal] if isinstance(terminal, list | tuple | set) else ())
        _refuse_several_models(columns)
        bounded = "lower" in columns and "upper" in columns
        columns.require("state", "next_state", *(() if bounded else ["probability"]))
        agents = columns.agents()
        limits.refuse_past(limits.MOST_TRANSITIONS, len(columns.frame), "the transitions")
        ends = endings_of_game(columns)
        state, following = columns.states(ends)
        step, horizon = steps_and_horizon(columns, horizon)
        if step is not None and horizon == NO_HORIZON:
            raise changing_without_horizon()
        actions = columns.actions()
        layout, row = layout_from_codes(state, agents, actions, horizon, step)
        refuse_missing_rows(layout, row)
        bounds = [columns.numbers(name, 0, 1 + limits.SUM_TOLERANCE) for name in ("lower", "upper") if bounded]
        possible = (bounds[1] if bounded else columns.numbers("probability")) != 0
        rewards = columns.rewards(optional=~possible)
        probability = None
        if "probability" in columns:
            probability = table_probabilities(columns, row, [following.codes, *rewards], layout.describe_row)

        guesses: list[str] = []
        if initial is None:
            first = state.codes if step is None else state.codes[step == 0]
            initial = state.labels[state.codes[0] if state.codes[0] in first else first[0]]
            if (first != first[0]).any():
                guesses.append(
                    Message(
                        f"Play starts in {initial!r}, the first row's state; give ", Argument("initial"), " to choose."
                    )
                )
        starts = start_distribution(layout, initial) > 0
        known = np.zeros(len(starts), bool) if terminal is None else terminal_flags(layout.states, terminal)
        _refuse_rewards_of(known, state, rewards, possible)
        next_state = following.codes
        if ends is not None:
            marked, next_state = _with_endings(layout, starts, known, state.codes, next_state, ends, possible)
            known = np.append(known, np.ones(len(marked) - len(known), bool)) | marked
        inferred = _inferred_terminal(layout, known, refused=terminal is not None)

        if len(known) > len(layout.states) or not layout.terminal[known].all():
            labels = (*layout.states, ending_label(layout.states))[: len(known)]
            initial = np.append(start_distribution(layout, initial), np.zeros(len(known) - len(starts)))
            kept = ~known[state.codes]
            played = [Coded(own.labels, own.codes[kept]) for own in actions]
            steps = None if step is None else step[kept]
            layout, row = layout_from_codes(Coded(labels, state.codes[kept]), agents, played, horizon, steps)
            next_state = next_state[kept]
            probability = None if probability is None else probability[kept]
            bounds = [end[kept] for end in bounds]
            rewards = [own[kept] for own in rewards]
        if fixed_rewards is None and "fixed_rewards" in columns:
            fixed_rewards = bool(columns.flags("fixed_rewards").all())
        game = game_from_row_numbers(
            layout,
            row,
            next_state,
            probability,
            rewards,
            bounds,
            initial=initial,
            inferred_terminal=inferred,
            fixed_rewards=fixed_rewards,
            **settings,
        )
    guesses += _possible_typos(game)
    if guesses:
        source = frame.attrs.get("source")
        tell_user(Message(f"{source}: " if source else "", Message.sentences(guesses)))
    return game


def steps_and_horizon(columns: Columns, horizon: int | None) -> tuple[Ints | None, int]:
    """The step column if there is one, and the horizon, which by default is one past the last step."""
    if "step" not in columns:
        if horizon is None:
            raise DrmgError(
                f"the {columns.kind} has no step column, so it needs a horizon: give ",
                Argument("horizon"),
                ", the number of decisions in an episode",
            )
        return None, horizon
    step = columns.whole_numbers("step", limits.MOST_STEPS)
    if step.min() > 0:
        raise DrmgError(f"the {columns.kind}'s first step is {step.min()}, but steps count from 0")
    horizon = check_size(int(step.max()) + 1 if horizon is None else horizon, 1, 1)
    if step.max() >= horizon:
        columns.refuse("step", step >= horizon, f"below the horizon, {horizon}")
    return step, horizon


def _refuse_several_models(columns: Columns) -> None:
    if "idoutcome" in columns and len(models := columns.labels("idoutcome")[0].labels) > 1:
        raise DrmgError(
            f"the idoutcome column shows that the table holds several models ({len(models):,}), "
            "and a game is one. Keep the rows of one idoutcome, or average the models"
        )


def _refuse_rewards_of(terminal: Flags, state: Coded, rewards: Sequence[Any], possible: Flags) -> None:
    lines = np.flatnonzero(terminal[state.codes]) if terminal.any() else np.zeros(0, np.int64)
    paying = np.any([own[lines] != 0 for own in rewards], axis=0) & possible[lines]
    if paying.any():
        refuse_terminal_reward(state.labels[state.codes[lines[paying.argmax()]]])


def _with_endings(
    layout: Layout, starts: Flags, listed: Flags, state: Any, next_state: Any, ends: Flags, possible: Flags
) -> tuple[Flags, Any]:
    """The states that endings make terminal, and each transition's next state.

    A state is terminal if play enters it only by ending. Where play may also go on, the ending gets a new, last state.
    """
    from scipy.sparse import csgraph, csr_array

    count = len(layout.states)
    going = possible & ~ends & ~listed[state]
    links = csr_array((np.ones(going.sum()), (state[going], next_state[going])), shape=(count, count))
    entered = np.bincount(next_state[ends], minlength=count) > 0
    # Any state may become the start later, or be reached by the worst case, so follow play from all that never end.
    origins = np.flatnonzero(starts | ~entered)
    played = np.isfinite(csgraph.dijkstra(links, indices=origins, min_only=True, unweighted=True))
    terminal = entered & (~played | layout.terminal | listed)
    goes_on = ends & ~terminal[next_state]
    if not goes_on.any():
        return terminal, next_state
    return np.append(terminal, True), indices(np.where(goes_on, count, next_state))


def _inferred_terminal(layout: Layout, known: Flags, *, refused: bool) -> tuple[Label, ...]:
    """The states with no rows that nothing else shows to be terminal."""
    positions = np.flatnonzero(layout.terminal & ~known[: len(layout.states)])
    labels = tuple(layout.states[position] for position in positions.tolist())
    if labels and refused:
        raise DrmgError(
            f"{_with_likely_original(labels, layout)} has no rows, and is not listed under ", Argument("terminal")
        )
    return labels


def _possible_typos(game: MarkovGame) -> list[str]:
    """A mistyped next_state makes a terminal state, and a mistyped state makes one that nothing leads to."""
    layout = game.layout
    sentences: list[str] = []
    if game.inferred_terminal:
        sentences.append(
            Message(
                "Taken as terminal, since the table has no rows for them: "
                f"{_with_likely_original(game.inferred_terminal, layout)}. List them under ",
                Argument("terminal"),
                " if that is right.",
            )
        )
    outcomes_of_state = np.diff(game.outcome_start[layout.row_start[:: layout.layers]])
    origin = np.repeat(np.arange(len(layout.states), dtype=np.int32), outcomes_of_state)
    entered = game.initial > 0
    entered[game.next_state[game.next_state != origin]] = True
    if game.intervals is not None:
        entered[game.intervals.next_state[game.intervals.probability == 0]] = True
    orphans = [layout.states[position] for position in np.flatnonzero(~entered & ~layout.terminal).tolist()]
    if orphans:
        sentences.append(f"Nothing leads to {_with_likely_original(orphans, layout)}, so check the spelling.")
    return sentences


def _with_likely_original(labels: Sequence[Label], layout: Layout) -> str:
    shown = some_labels(labels)
    if len(layout.states) > _MOST_COMPARED:
        return shown
    others = [label for label in set(layout.states).difference(labels) if isinstance(label, str)]
    for label in labels[:5]:
        if near := difflib.get_close_matches(label_text(label), others, 1, 0.75):
            return f"{shown} (is {label!r} a misspelling of {near[0]!r}?)"
    return shown
