"""Episodes of one policy, each made of a log's steps."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from drmg.certificate.assumptions import FALSE_ALARM, TABLE_ROUNDING
from drmg.certificate.same_game import unfairness
from drmg.io.log_table import Log
from drmg.kernels.arrays import Flags, Floats, Ints, ints
from drmg.model import limits
from drmg.model.errors import Argument, ContradictionError, Message, UnknownStateError
from drmg.model.labels import Label, LabelIndex, agent_order
from drmg.model.policy import JointAction, Policy
from drmg.uncertainty.ball import Ball
from drmg.uncertainty.radii import RowRadii

_OTHER_POLICY = Message(
    "which contradicts ",
    Argument("on_policy", True),
    ". If another policy played the log, leave that out. For one chosen without the log, certify takes ",
    Argument("held_out", True),
)


class Paths(NamedTuple):
    """Independent episodes. One that is not `whole` stopped short, and counts as earning the least from there on."""

    entry: Ints  # (episodes, steps): each step's place in the log, and then -1
    whole: Flags  # (episodes,)

    def part(self, episodes: slice | Ints) -> "Paths":
        return Paths(self.entry[episodes], self.whole[episodes])

    def stopped_at(self, stops: Flags) -> "Paths":
        """Without the first step of each episode that `stops` (episodes, steps) marks, or any after it."""
        dropped = np.logical_or.accumulate(stops & (self.entry >= 0), axis=1)
        return Paths(np.where(dropped, -1, self.entry), self.whole & ~dropped[:, -1])

    def carried_on(self, rng: np.random.Generator) -> "Paths":
        """For estimates: one that stopped short goes on as a random episode that got further did, if any did."""
        entry = self.entry.copy()
        whole = self.whole.copy()
        for step in np.unique((entry >= 0).sum(axis=1)[~whole]).tolist():
            further = np.flatnonzero((entry[:, step : step + 1] >= 0).any(axis=1))
            if len(further):
                stopped = np.flatnonzero(~whole & (entry[:, step] < 0))
                like = rng.choice(further, len(stopped))
                entry[stopped, step:] = entry[like, step:]
                whole[stopped] = whole[like]
        return Paths(entry, whole)


def own_paths(log: Log, policy: Policy | None) -> Paths:
    """The log's own episodes, once it is plausible that the policy played them. They stop where it is silent."""
    first = np.flatnonzero(~log.follows)
    lengths = np.diff(first, append=len(log.step))[log.step[first] == 0]
    first = first[log.step[first] == 0]
    limits.refuse_past_memory(80.0 * len(first) * lengths.max(), "the episodes side by side")
    steps = np.arange(lengths.max())
    entry = np.where(steps < lengths[:, None], first[:, None] + steps, -1)
    paths = Paths(entry, (lengths == log.horizon) | log.ended[first + lengths - 1])
    return paths if policy is None else paths.stopped_at(_silent_steps(log, policy)[entry])


def radii_along(paths: Paths, log: Log, ball: Ball) -> Floats:
    """(agents, episodes, steps), with 0 where there is no step."""
    taken = paths.entry >= 0
    if not isinstance(ball.radius, RowRadii):
        return np.asarray(ball.radii(log.agents)[:, None, None] * taken)
    steps = np.nonzero(taken)[1]
    examples, kind = _kinds(log, paths.entry[taken], steps)
    asked = _labelled(log, paths.entry[taken][examples], steps[examples])
    radii = np.zeros((*taken.shape, len(log.agents)))
    radii[taken] = np.reshape([ball.radius.at(log.agents, *each) for each in asked], (-1, len(log.agents)))[kind]
    return np.moveaxis(radii, 2, 0)


def check_fixed_rewards(log: Log, reward_range: Floats, *, by_step: bool) -> None:
    """Raises ContradictionError where one state and joint action paid different rewards, `by_step` or at any."""
    examples, kind = _kinds(log, np.arange(len(log.step)), ints(log.step) * by_step)
    rounding = TABLE_ROUNDING * np.abs(reward_range).max(axis=0)
    differs = (np.abs(log.rewards - log.rewards[examples[kind]]) > rounding).any(axis=1)
    if differs.any():
        entry = int(differs.argmax())
        raise ContradictionError(
            f"the same actions in state {log.states[log.state[entry]]!r} paid both {log.rewards[entry].tolist()} and "
            f"{log.rewards[examples[kind[entry]]].tolist()}, which contradicts ",
            Argument("fixed_rewards", True),
        )


def _silent_steps(log: Log, policy: Policy) -> Flags:
    """Raises ContradictionError where the policy would not have taken the logged actions, or so often."""
    order = agent_order(policy.agents, log.agents)
    examples, kind = _kinds(log, np.arange(len(log.step)), ints(log.step))
    chances = np.full(len(examples), np.nan)
    for number, (step, state, joint_action) in enumerate(_labelled(log, examples, ints(log.step[examples]))):
        try:
            chances[number] = _chance_of(policy.distribution(step, state), tuple(joint_action[k] for k in order))
        except UnknownStateError:
            continue
        if chances[number] == 0:
            log.refuse(examples[number], Message(f"the policy never plays {joint_action} there, ", _OTHER_POLICY))
    spoken = ~np.isnan(chances)
    cell = ints(log.step[examples]) * len(log.states) + log.state[examples]
    if unfairness(cell[spoken], np.bincount(kind)[spoken] * 1.0, chances[spoken])[0] > -np.log(FALSE_ALARM):
        raise ContradictionError("the log takes actions far more or less often than the policy would, ", _OTHER_POLICY)
    return np.asarray(~spoken[kind])


def _chance_of(play: dict[JointAction, float], joint_action: JointAction) -> float:
    if joint_action in play:
        return play[joint_action]
    # A log that was saved as text may hold another form of the same labels.
    return sum(
        chance
        for played, chance in play.items()
        if all(LabelIndex([own]).find(logged) == 0 for own, logged in zip(played, joint_action, strict=True))
    )


def _kinds(log: Log, entries: Ints, steps: Ints) -> tuple[Ints, Ints]:
    """Number the different (step, state, joint action). Returns an example of each, and each entry's number."""
    key = ints(steps) * len(log.states) + log.state[entries]
    for labels, codes in log.actions:
        if key.max(initial=0) > 2**62 // len(labels):
            key = np.unique(key, return_inverse=True)[1]
        key = key * len(labels) + codes[entries]
    _, examples, kind = np.unique(key, return_index=True, return_inverse=True)
    return examples, kind


def _labelled(log: Log, entries: Ints, steps: Ints) -> Iterator[tuple[int, Label, JointAction]]:
    states = [log.states[state] for state in log.state[entries].tolist()]
    actions = [[labels[code] for code in codes[entries].tolist()] for labels, codes in log.actions]
    return zip(steps.tolist(), states, zip(*actions, strict=True), strict=True)
