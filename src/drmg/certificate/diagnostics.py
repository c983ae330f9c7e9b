"""Why a certificate is still wide, found by asking what it would be if each doubt were lifted."""

import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from drmg.certificate.assumptions import FAIR_LOG, SAME_GAME
from drmg.certificate.confidence import outside_values
from drmg.certificate.counts import Counts
from drmg.certificate.empirical_game import Bounds, EmpiricalGame
from drmg.equilibria.stage import MAXIMIN
from drmg.kernels.arrays import floats, ints, runs
from drmg.model.errors import Argument, Message
from drmg.model.moved_mass import Transitions
from drmg.model.policy import Entries, TabularPolicy

# A doubt is named if it alone accounts for this share of the gap.
_NOTICEABLE = 0.15
# Rows with fewer visits than this need more data, whatever is declared.
_WELL_KNOWN = 30
_ON_SUPPORT = Message(
    Argument("support", "nominal", 'TV(radius, support="nominal")'), " or ", Argument("kl", python="KL"), "."
)
_NOISE = Message(
    "Rewards hardly ever repeat, so each step counts as an outcome of its own, and more data will not help. If they "
    "carry noise, declare ",
    Argument("noisy_rewards", True),
    ".",
)
_RETURNS_UNUSED = Message(
    Argument.bare("return_range"),
    " was not used, since this ball can send play back to a penalty that it has already paid. It holds with ",
    _ON_SUPPORT,
)
_WHOLE_EPISODES = Message(
    "Whole episodes guarantee values with far less data: give ",
    Argument("command", "certify", "drmg.certify"),
    " a simulator or environment to play in, or a log that the policy was chosen without and ",
    Argument("held_out", True),
    ".",
)


def diagnose(empirical: EmpiricalGame, policy: TabularPolicy, bounds: Bounds, *, whole_episodes: bool) -> list[str]:
    """Plain sentences, each naming a cause and its cure. `whole_episodes` says whether those bound the values too."""
    sentences: list[str] = []
    gap = bounds.gap
    if (noisy := _as_noise(empirical)) is not None:
        empirical = noisy
        before, gap = gap, noisy.bounds(policy).gap
        sentences.append(Message(_NOISE, _would_give(before, gap)))
    if (narrowed := _with_taken_actions(empirical, policy)) is not None:
        smaller = narrowed.empirical.bounds(narrowed.policy).gap
        if gap - smaller >= _NOTICEABLE * gap or narrowed.share > _NOTICEABLE:
            sentences.append(Message(_never_taken(empirical, narrowed.example), _would_give(gap, smaller)))
            empirical = narrowed.empirical
            policy = narrowed.policy
            gap = smaller
    if gap >= _NOTICEABLE * bounds.gap:
        sentences += _causes(empirical, policy, gap, first=not sentences)
    if empirical.facts.return_range is not None and empirical.ball.may_leave_support:
        sentences.append(_RETURNS_UNUSED)
    if (
        not whole_episodes
        and (bounds.highest - bounds.values > abs(bounds.values)).any()
        and not empirical.ball.is_python
        and empirical.notion != MAXIMIN
    ):
        sentences.append(_WHOLE_EPISODES)
    return sentences


def _would_give(before: float, after: float) -> str:
    return f" That would bring the bound on the gap to {after:.2g}." if after < (1 - _NOTICEABLE) * before else ""


def _as_noise(empirical: EmpiricalGame) -> EmpiricalGame | None:
    """The same data with `noisy_rewards`, if a next state that comes again seldom brings the same rewards."""
    if empirical.facts.noisy_rewards or empirical.problem.rewards is not None:
        return None
    count = empirical.layout.row_count
    row, position = empirical.counts.outcomes(count)
    seen = empirical.counts.tally.rows
    transitions = len(np.unique(row * len(empirical.layout.states) + seen.next_state[position]))
    repeats = empirical.visits.sum() - transitions
    if repeats < _WELL_KNOWN or len(row) - transitions < repeats / 2:
        return None
    step = np.repeat(np.arange(len(row)), ints(seen.weight[position]))
    counts = Counts(count, seen.reward.shape[1], noisy=True)
    counts.add(row[step], seen.next_state[position[step]], seen.reward[position[step]])
    facts = replace(empirical.facts, noisy_rewards=True, min_probability=None)
    return replace(empirical, counts=counts, facts=facts)


class _Narrowed(NamedTuple):
    empirical: EmpiricalGame
    policy: TabularPolicy
    example: str
    share: float  # of the visits, that went to states which lost an action


def _with_taken_actions(empirical: EmpiricalGame, policy: TabularPolicy) -> _Narrowed | None:
    """A log without the actions that its often-visited states never show. None if there are none."""
    layout = empirical.layout
    if FAIR_LOG not in empirical.assumptions or SAME_GAME in empirical.assumptions:
        return None
    rows = np.flatnonzero(empirical.visits)
    nodes = layout.node_of_row(rows)
    visits = np.bincount(nodes, empirical.visits[rows], len(layout.options))
    logged = layout.action_positions(nodes, rows - layout.row_start[nodes])
    step, state, choice, probability = policy.entries()
    played_at = layout.nodes(step, state)
    played = layout.action_positions(played_at, choice)
    masks = []
    lost = np.zeros(len(visits))
    example = ""
    for agent, own in enumerate(layout.actions):
        legal = np.zeros((len(visits), len(own)), bool)
        options = layout.options[:, agent]
        legal[np.repeat(np.arange(len(visits)), options), layout.legal[runs(layout.legal_start[:, agent], options)]] = (
            True
        )
        absent = legal & (visits >= _WELL_KNOWN * options / 2)[:, None]
        absent[nodes, logged[:, agent]] = absent[played_at, played[:, agent]] = False
        masks.append(legal & ~absent)
        if (missing := visits * absent.any(axis=1)).max() > lost.max():
            node = int(missing.argmax())
            never = f"{layout.agents[agent]} never took the action {own[absent[node].argmax()]!r}"
            example = f"In {visits[node]:,.0f} visits to {layout.describe_node(node)}, {never}"
        lost = np.maximum(lost, missing)
    if not example:
        return None
    narrow = layout.restricted(masks)
    source = np.full(narrow.row_count, -1)
    source[narrow.row_start[nodes] + narrow.choices_of(nodes, logged)] = rows
    counts = copy.copy(empirical.counts)
    counts.renumber(source)
    smaller = replace(empirical, problem=replace(empirical.problem, known_layout=narrow), counts=counts, uncounted=None)
    entries = Entries(step, state, narrow.choices_of(played_at, played), probability)
    return _Narrowed(smaller, TabularPolicy.from_entries(narrow, entries), example, lost.sum() / visits.sum())


def _never_taken(empirical: EmpiricalGame, example: str) -> Message:
    cause = f"{example}, and more of the same play cannot show what such an action would gain. "
    if empirical.actions_declared:
        return Message(cause, "Only play that tries every legal action can rule those gains out.")
    return Message(
        cause,
        "If it is legal, it must be tried. If it is not, list each state's legal actions with actions=, in Python.",
    )


def _causes(empirical: EmpiricalGame, policy: TabularPolicy, gap: float, *, first: bool) -> list[str]:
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
            f"{'The gap' if first and not named else 'The rest'} comes from joint actions tried too few times, which "
            "more data would mend, or from deviations that really pay."
        )
    return sentences


def _doubts(empirical: EmpiricalGame) -> dict[str, Message]:
    layout = empirical.layout
    facts = empirical.facts
    doubts = {}
    radii = empirical.ball.largest_radii(layout)
    shifts = (empirical.ball.moves_mass_freely or empirical.ball.carries_mass) and radii.any()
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
    if shifts and empirical.open_world and empirical.ball.state_count:
        doubts["undiscovered"] = Message("The ball can move mass to listed states that play has never reached.")
    elif shifts and empirical.open_world:
        doubts["undiscovered"] = Message(
            f"The ball can move mass to a state that has never been seen, and that may be the worst there is. If the "
            f"{len(set(layout.states)):,} states seen are all, terminal ones included, declare that with ",
            Argument("states"),
            ". Or list them all, seen or not, in the ball's own states." if empirical.ball.carries_mass else ".",
        )
    row, position = empirical.counts.outcomes(layout.row_count)
    rows = empirical.counts.tally.rows
    known = empirical.visits[row] >= _WELL_KNOWN
    undeclared = empirical.problem.rewards is None and not (facts.fixed_rewards or facts.noisy_rewards)
    counted = Transitions(row, rows.next_state[position], rows.reward[position])
    if undeclared and len(row) and _pay_alike(empirical, counted):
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


def _pay_alike(empirical: EmpiricalGame, counted: Transitions) -> bool:
    """Whether each row has always paid the same, in the steps left uncounted too."""
    seen = counted if empirical.uncounted is None else counted.joined(empirical.uncounted.steps)
    usual = np.zeros((empirical.layout.row_count, seen.reward.shape[1]))
    usual[seen.row] = seen.reward
    return np.array_equal(usual[seen.row], seen.reward)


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
