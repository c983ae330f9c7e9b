"""Where a model is wrong, as a table and in words."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from drmg.calibration.correction import Correction
from drmg.kernels.arrays import Floats, Ints, floats, ints
from drmg.model.frames import agent_columns, label_column, row_columns
from drmg.model.game import MarkovGame
from drmg.model.labels import some_labels
from drmg.model.policy import Policy, TabularPolicy
from drmg.planning.backward import FOLLOW
from drmg.planning.bellman import backward_induction, new_decision, notion_of
from drmg.planning.occupancy import occupancies, outcomes_of
from drmg.planning.solution import operator_for
from drmg.uncertainty.kl import KL


def row_table(correction: Correction, corrected: MarkovGame, policy: TabularPolicy, distances: Floats) -> pd.DataFrame:
    """`policy` is in the model's layout, and `distances` has one entry for each row played that the model has."""
    layout = correction.layout
    entries = correction.entries
    effects = _effects(correction, corrected, policy)
    distance = np.full(layout.row_count, np.nan)
    distance[correction.played] = distances
    impossible = np.bincount(entries.row, entries.times * (entries.modelled == 0), layout.row_count)

    rows = np.flatnonzero((correction.visits > 0) | effects.any(axis=1))
    weight = np.where(np.isnan(distance), 1.0, distance) * correction.visits
    rows = rows[np.lexsort((-weight[rows], -np.abs(effects[rows]).sum(axis=1)))]
    table = {
        **row_columns(layout, rows),
        "visits": ints(correction.visits[rows]),
        "distance": distance[rows],
        "impossible": ints(impossible[rows]),
        **_largest_changes(correction, rows),
        **dict(zip(agent_columns("pays_more", layout.agents), _reward_errors(correction)[rows].T, strict=True)),
        **dict(zip(agent_columns("effect", layout.agents), effects[rows].T, strict=True)),
    }
    return pd.DataFrame(table)


def _reward_errors(correction: Correction) -> Floats:
    """(rows, agents): how much more the corrected model pays for the same next states."""
    cells = correction.matched.cells
    return np.column_stack(
        [cells.total(correction.probability[: len(cells.row)] * own) for own in correction.reward_error.T]
    )


def _largest_changes(correction: Correction, rows: Ints) -> dict[str, Any]:
    """The next state that the model underrates most, with its two probabilities, and the one that it overrates most."""
    entries = correction.entries
    states = correction.layout.states
    listed = np.isin(entries.row, rows)
    keys, kind = np.unique((entries.row * len(states) + entries.next_state)[listed], return_inverse=True)
    modelled = np.bincount(kind, entries.modelled[listed])
    corrected = np.bincount(kind, correction.probability[listed])
    row, following = np.divmod(keys, len(states))
    ranked = np.lexsort((corrected - modelled, row))
    least = ranked[np.searchsorted(row, rows)]
    most = ranked[np.searchsorted(row, rows, side="right") - 1]
    return {
        "less_likely": label_column(states, following[least]),
        "more_likely": label_column(states, following[most]),
        "modelled": modelled[most],
        "corrected": corrected[most],
    }


def _effects(correction: Correction, corrected: MarkovGame, policy: TabularPolicy) -> Floats:
    """(rows, agents): the terms of V(corrected) − V(model) = Σ γᵗ chance · (P(corrected) − P)(r + γ V(corrected))."""
    model = correction.model.game
    following = new_decision(notion_of("cce", corrected.layout), [FOLLOW])
    carried = carried_over(policy, corrected)
    values = backward_induction(operator_for(corrected, KL(0), following, carried)).values
    effects = np.zeros((corrected.layout.row_count, len(model.agents)))
    for here in occupancies(model, policy):
        rows = correction.placed.row_of[here.row]
        for game, own_rows, sign in ((corrected, rows, 1), (model, here.row, -1)):
            line, outcome = outcomes_of(game, own_rows)
            worth = game.reward[outcome] + model.discount * values[here.step + 1, game.next_state[outcome]]
            weight = sign * model.discount**here.step * here.chance[line] * game.probability[outcome]
            for agent, own in enumerate(worth.T):
                effects[rows, agent] += np.bincount(line, weight * own, len(rows))
    return floats(effects * (np.abs(effects) > 1e-12 * np.abs(values).max()))


def carried_over(policy: Policy, game: MarkovGame) -> TabularPolicy:
    """A policy in a game with other states and actions. Where it has no legal play, it plays uniformly."""
    return replace(policy.within(game.layout), partial=True).on(game.layout, quietly=True)


def findings(correction: Correction, corrected: MarkovGame, support_keeping_ball: str) -> list[str]:
    """`support_keeping_ball` names the ball that the user asked about, if it keeps the support."""
    found = [
        _impossible_outcomes(correction, support_keeping_ball),
        _lacking_states(correction),
        _lacking_rows(correction),
        _other_rewards(correction),
        _other_starts(correction, corrected),
    ]
    if correction.tilt.weights.any():
        found.append("The model errs in a like way in the situations logged, and is assumed to do so in the others.")
    if model_caveat := correction.model.game.caveat:
        noise = "Its distance includes that noise, and it may lack rare outcomes. More draws would lessen both."
        found.append(f"The model is {model_caveat}. {noise}")
    return [line for line in found if line]


def _impossible_outcomes(correction: Correction, ball: str) -> str:
    surprises = correction.surprises
    count = surprises.times * correction.in_model[surprises.outcomes.row]
    if not count.any():
        return ""
    layout = correction.layout
    commonest = int(count.argmax())
    row, state, paid = surprises.outcomes.where(commonest)
    paying = f" and paid {np.round(paid, 6).tolist()}" if surprises.only_pays_otherwise[commonest] else ""
    uncovered = f" A {ball} ball that keeps the model's support covers none of them, at any radius." if ball else ""
    return (
        f"{_steps(count.sum())} had an outcome that the model calls impossible: for example, "
        f"{layout.describe_row(int(row))} led to {layout.states[int(state)]!r}{paying}.{uncovered} "
        "The corrected model has them."
    )


def _lacking_states(correction: Correction) -> str:
    model = correction.model.game.layout
    layout = correction.layout
    new = range(len(model.states), len(layout.states))
    twins = [layout.states[state] for state in new if model.state_index.find(layout.states[state]) >= 0]
    others = [layout.states[state] for state in new if model.state_index.find(layout.states[state]) < 0]
    lines = [f"The log reaches states that the model lacks: {some_labels(others)}."] if others else []
    lines += [f"The log and the model disagree on whether episodes end in {some_labels(twins)}."] if twins else []
    return " ".join(lines)


def _lacking_rows(correction: Correction) -> str:
    visits = correction.visits * ~correction.in_model
    if not visits.any():
        return ""
    return (
        f"{_steps(visits.sum())} had a state or action that the model lacks there, such as "
        f"{correction.layout.describe_row(int(visits.argmax()))}. The distance leaves them out, and the corrected "
        "model takes their frequencies."
    )


def _other_rewards(correction: Correction) -> str:
    matched = correction.matched
    if matched.by_reward:
        return ""
    errors = _reward_errors(correction)
    row = int((correction.visits * (errors**2).sum(axis=1)).argmax())
    each = ", ".join(
        f"{more:+.3g} for {agent}" for agent, more in zip(correction.layout.agents, errors[row], strict=True)
    )
    return (
        "The real rewards are noisy or differ from the model's, so the distance compares next states alone. The "
        f"corrected model shifts its rewards: in {correction.layout.describe_row(row)}, for example, by {each}."
    )


def _other_starts(correction: Correction, corrected: MarkovGame) -> str:
    if np.array_equal(corrected.initial, correction.start()):
        return ""
    return "The log's episodes do not start as the model's do. The corrected model starts as they do."


def _steps(count: float) -> str:
    return "One step" if count == 1 else f"{count:,.0f} steps"
