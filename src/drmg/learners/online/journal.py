"""Every step that a learner was told about, kept compactly."""

from array import array
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from drmg.estimation.atlas import Atlas
from drmg.kernels.arrays import Floats, Ints
from drmg.model.count_layout import CountLayout

if TYPE_CHECKING:
    import pandas as pd


class Steps(NamedTuple):
    """One entry a step, in the order played. States are positions in the atlas."""

    episode: Ints
    step: Ints
    state: Ints
    choice: Ints
    next_state: Ints
    rewards: Floats  # (steps, seats)


class Journal:
    def __init__(self, seats: int) -> None:
        self._numbers, self._rewards, self._seats = array("q"), array("d"), seats

    def __len__(self) -> int:
        return len(self._numbers) // 5

    def write(
        self, episode: int, step: int, state: int, choice: int, next_state: int, rewards: Sequence[float]
    ) -> None:
        self._rewards.extend(rewards)
        self._numbers.extend((episode, step, state, choice, next_state))

    def extend(self, steps: Steps) -> None:
        self._rewards.frombytes(steps.rewards.tobytes())
        self._numbers.frombytes(np.column_stack(steps[:-1]).tobytes())

    def steps(self) -> Steps:
        numbers = np.array(self._numbers, np.int64).reshape(-1, 5)
        return Steps._make([*numbers.T, np.array(self._rewards).reshape(-1, self._seats)[: len(numbers)]])

    def table(self, atlas: Atlas) -> "pd.DataFrame":
        """The steps as a log table, in the user's labels."""
        import pandas as pd

        layout, steps = atlas.layout, self.steps()

        def labelled(labels: Sequence[object], positions: Ints) -> "pd.Series":
            return pd.Series(list(labels)).take(positions).reset_index(drop=True)

        columns = {"episode": steps.episode, "step": steps.step, "state": labelled(layout.states, steps.state)}
        if isinstance(layout, CountLayout):
            earned = np.where(layout.counts[steps.choice] > 0, steps.rewards, np.nan)
            columns |= layout.count_columns(steps.choice) | dict(
                zip(layout.seat_names("reward"), earned.T, strict=True)
            )
        else:
            positions = layout.action_positions(layout.nodes(steps.step, steps.state), steps.choice)
            for agent, own, chosen in zip(layout.agents, layout.actions, positions.T, strict=True):
                columns[f"action_{agent}"] = labelled(own, chosen)
            columns |= {f"reward_{agent}": paid for agent, paid in zip(layout.agents, steps.rewards.T, strict=True)}
        columns |= {
            "next_state": labelled(layout.states, steps.next_state),
            "terminated": layout.terminal[steps.next_state],
        }
        return pd.DataFrame(columns)
