"""Episodes of one policy, put together from the steps of a log that another played.

Each replayed episode draws its action and waits at that row. The log is read in order of time, and a step goes to the
youngest episode that waits at its row, which is chosen before the outcome is read. docs/episodes.md has the proof.
"""

from typing import NamedTuple

import numpy as np

from drmg.certificate.logged import Logged
from drmg.certificate.paths import Paths
from drmg.kernels.arrays import Flags, Floats, Ints, ints
from drmg.kernels.compiling import inline, inner, kernel
from drmg.model.policy import TabularPolicy
from drmg.model.rows import node_at, pick
from drmg.model.support import Support

_NONE = -1
# Which episodes a logged step can serve.
_NO_EPISODE, _LAST_STEPS, _ANY_EPISODE = range(3)


class _Steps(NamedTuple):
    """A log's."""

    row: Ints
    next_state: Ints
    start: Ints  # the state, where it is an episode's first and a fresh draw; otherwise _NONE
    serves: Ints


class _Play(NamedTuple):
    layers: int
    row_start: Ints
    terminal: Flags
    support: Support
    uniforms: Floats  # (episodes, horizon)


class _Queues(NamedTuple):
    """A skew heap for each row, ordered by age. Episodes at their last step wait in one of their own."""

    root: Ints  # (2, rows)
    child: Ints  # (2, episodes)
    age: Ints  # (episodes,): the steps that it has taken


class Replayer:
    def __init__(self, logged: Logged, policy: TabularPolicy, seed: int) -> None:
        """`policy` is in the log's layout. An episode stops short where it is silent."""
        log = logged.log
        self._layout = logged.empirical.layout
        self._initial = logged.empirical.problem.initial
        self._policy = policy
        self._rng = np.random.default_rng([seed, 8])
        serves = np.where(log.step == log.horizon - 1, _LAST_STEPS, _NO_EPISODE)
        serves[slice(None) if log.counted is None else log.counted] = _ANY_EPISODE
        start = np.where((log.step == 0) & (self._initial is None), log.state, _NONE)
        self._steps = _Steps(logged.row, ints(log.next_state), ints(start), ints(serves))

    def replay(self, entries: Ints, admitted: Ints) -> Paths:
        """Read these entries of the log in turn. Episode k may begin once `admitted[k]` are read, which rises."""
        layout = self._layout
        count = len(admitted)
        starts = np.full(count, _NONE)
        if self._initial is not None:
            starts = self._rng.choice(len(self._initial), count, p=self._initial)
        uniforms = self._rng.random((count, layout.horizon))
        play = _Play(layout.layers, layout.row_start, layout.terminal, self._policy.support, uniforms)
        queues = _Queues(np.full((2, layout.row_count), _NONE), np.full((2, count), _NONE), np.zeros(count, np.int64))
        paths = Paths(np.full((count, layout.horizon), _NONE), np.zeros(count, bool))
        _replay(self._steps, ints(entries), ints(admitted), ints(starts), play, queues, paths)
        return paths._replace(entry=paths.entry[:, : max(1, queues.age.max())])


@kernel
def _replay(
    steps: _Steps, entries: Ints, admitted: Ints, starts: Ints, play: _Play, queues: _Queues, paths: Paths
) -> None:
    begun = 0
    for read, entry in enumerate(entries):
        while begun < len(admitted) and admitted[begun] <= read and starts[begun] != _NONE:
            _arrive(play, queues, paths, begun, starts[begun])
            begun += 1
        if begun < len(admitted) and admitted[begun] <= read and steps.start[entry] != _NONE:
            _arrive(play, queues, paths, begun, steps.start[entry])
            begun += 1
        row = steps.row[entry]
        heap = 0 if steps.serves[entry] == _ANY_EPISODE and queues.root[0, row] != _NONE else 1
        episode = queues.root[heap, row]
        if episode == _NONE or steps.serves[entry] == _NO_EPISODE:
            continue
        queues.root[heap, row] = _merged(queues, queues.child[0, episode], queues.child[1, episode])
        paths.entry[episode, queues.age[episode]] = entry
        queues.age[episode] += 1
        _arrive(play, queues, paths, episode, steps.next_state[entry])


@inner
def _arrive(play: _Play, queues: _Queues, paths: Paths, episode: int, state: int) -> None:
    """Draw the episode's action in a state, and let it wait at that row."""
    support = play.support
    step = queues.age[episode]
    horizon = len(support.size)
    if step == horizon or play.terminal[state]:
        paths.whole[episode] = True
    elif support.size[step, state]:
        first = support.first[step, state]
        drawn = pick(support.probability, first, first + support.size[step, state], play.uniforms[episode, step])
        row = play.row_start[node_at(play.layers, step, state)] + support.choice[drawn]
        heap = int(step == horizon - 1)
        queues.child[0, episode] = queues.child[1, episode] = _NONE
        queues.root[heap, row] = _merged(queues, queues.root[heap, row], episode)


@inline
def _merged(queues: _Queues, one: int, other: int) -> int:
    """The root of two heaps merged."""
    root = parent = _NONE
    while one != _NONE and other != _NONE:
        if queues.age[other] < queues.age[one]:
            one, other = other, one
        if parent == _NONE:
            root = one
        else:
            queues.child[0, parent] = one
        parent = one
        one = queues.child[1, parent]
        queues.child[1, parent] = queues.child[0, parent]
    if parent == _NONE:
        return max(one, other)
    queues.child[0, parent] = max(one, other)
    return root
