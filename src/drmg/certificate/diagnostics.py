"""Why a certificate is still wide, found by asking what it would be if each doubt were lifted."""

import numpy as np

from drmg.certificate.confidence import outside_values
from drmg.certificate.empirical_game import EmpiricalGame
from drmg.kernels.arrays import floats
from drmg.model.errors import Argument, Message
from drmg.model.policy import TabularPolicy

# A doubt is named if it alone accounts for this share of the gap.
_NOTICEABLE = 0.15
# Rows with fewer visits than this need more data, whatever is declared.
_WELL_KNOWN = 30
_ON_SUPPORT = Message(
    Argument("support", "nominal", 'TV(radius, support="nominal")'), " or ", Argument("kl", python="KL"), "."
)


def diagnose(empirical: EmpiricalGame, policy: TabularPolicy, gap: float) -> list[str]:
    """Plain sentences, each naming a cause and its cure."""
    doubts = _doubts(empirical)
    least = _gap_without(empirical, policy, set(doubts)) if doubts else gap
    # Keep only the doubts that must be lifted to get near that. The last, and hardest to declare, goes first.
    named = list(doubts) if gap - least >= _NOTICEABLE * gap else []
    for name in named[::-1]:
        if len(named) > 1 and _gap_without(empirical, policy, set(named) - {name}) - least < _NOTICEABLE * gap:
            named.remove(name)
    sentences: list[str] = [doubts[name] for name in named]
    if least >= _NOTICEABLE * gap or not named:
        sentences.append(
            f"{'The rest' if named else 'The gap'} comes from joint actions tried too few times, which more data "
            "would mend, or from deviations that really pay."
        )
    return sentences


def _doubts(empirical: EmpiricalGame) -> dict[str, Message]:
    layout = empirical.layout
    facts = empirical.facts
    doubts = {}
    radii = empirical.ball.largest_radii(layout)
    shifts = empirical.ball.moves_mass_freely and radii.any()
    untried = np.flatnonzero(~empirical.tried & (layout.options[:, 0] > 0))
    untried = untried[untried % layout.layers > 0] if layout.layers > 1 else untried
    if shifts and len(untried):
        more = f" and {len(untried) - 1:,} more" if len(untried) > 1 else ""
        doubts["unreached"] = Message(
            f"Support shift: play has never reached {layout.describe_node(untried[0])}{more}, but the ball can move "
            "mass there. If play cannot get there, no number of episodes will help: keep the worst case on what "
            "can happen, with ",
            _ON_SUPPORT,
        )
    if shifts and empirical.open_world:
        doubts["undiscovered"] = Message(
            f"The ball can move mass to a state that has never been seen, and that may be the worst there is. If the "
            f"{len(set(layout.states)):,} states seen are all, terminal ones included, declare that with ",
            Argument("states"),
            ".",
        )
    row, position = empirical.counts.outcomes(layout.row_count)
    rows = empirical.counts.tally.rows
    known = empirical.visits[row] >= _WELL_KNOWN
    if empirical.problem.rewards is None and not facts.fixed_rewards and not facts.noisy_rewards:
        alike = np.array_equal(rows.reward[position], rows.reward[rows.start[row]])
        if alike and len(row):
            doubts["rewards"] = Message(
                "An outcome not yet seen, or one that only the worst case makes, could pay anything in the reward "
                "range. If rewards depend on the state and the actions alone, as they have so far, declare ",
                Argument("fixed_rewards", True),
                ".",
            )
    if shifts and "rewards" not in doubts and empirical.told_moved_rewards is None and not facts.fixed_rewards:
        doubts["moved"] = Message(
            "The ball can move mass to transitions that never happen, and play cannot show what those would pay. If "
            "rewards depend on the state and the actions alone, declare ",
            Argument("fixed_rewards", True),
            ". Otherwise keep the worst case on what can happen, with ",
            _ON_SUPPORT,
        )
    if facts.min_probability is None and known.any():
        doubts["rare"] = Message(
            "A rare outcome that has not been seen yet may be possible, and data rule that out only slowly, if at all. "
            "If you know a floor for the probability of any possible outcome, declare ",
            Argument("min_probability"),
            ". It must come from what you know of the system: the outcomes seen say nothing of rarer ones.",
        )
    return doubts


def _gap_without(empirical: EmpiricalGame, policy: TabularPolicy, lifted: set[str]) -> float:
    sets = empirical.sets
    layout = empirical.layout
    present = None
    if "unreached" in lifted:
        present = empirical.tried | np.repeat(layout.terminal, layout.layers)
        present |= np.tile(~present.reshape(-1, layout.layers).any(axis=0), len(layout.states))
    if "undiscovered" in lifted:
        sets = sets._replace(outside=outside_values(empirical.problem, open_world=False))
    if "rewards" in lifted:
        rows = empirical.counts.rows(layout.row_count)
        visited = empirical.visits > 0
        sets = sets._replace(unseen_reward=floats(np.where(visited, rows.reward[rows.start].T, sets.unseen_reward)))
    if "moved" in lifted:
        row, position = empirical.counts.outcomes(layout.row_count)
        paid = np.full((layout.row_count, len(layout.owner)), np.inf)
        np.minimum.at(paid, row, empirical.counts.tally.rows.reward[position])
        unseen = np.where(empirical.visits > 0, paid.T, sets.unseen_reward)
        sets = sets._replace(unseen_reward=floats(unseen))
    if "rare" in lifted:
        sets = sets._replace(complete=(empirical.visits >= _WELL_KNOWN).astype(np.float64))
    return empirical.bounds(policy, sets, present).gap
