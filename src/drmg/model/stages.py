"""Tables that say, for each row of a stage game, who plays what and where each deviation leads.

Solvers and evaluators read only these tables, so they serve any way of indexing rows. A *player* has one
value. A *seat* has one payoff in each row. With a row for each joint action, both are simply the agents. With
a row for each count of actions, a player is a type of agent and a seat is a type taking one action.
"""

from typing import NamedTuple

import numpy as np

from drmg.kernels.arrays import WIDTH, Flags, Floats, Indices, Ints, indices, ints


class StageTable(NamedTuple):
    """One shape of stage game, with n rows."""

    action: Indices  # (seats, n): the seat's action, counted among its player's legal ones
    share: Floats  # (seats, n): the share of its player's agents that the seat holds
    context: Ints  # (seats, n): where `moves` lists the rows in which everyone else plays the same
    moves: Indices  # moves[context + b] is the row after one agent in the seat switches to action b


class Stages(NamedTuple):
    """Every stage game of a layout. A node is a state in one layer: `state * layers + layer`."""

    layers: int  # 1, or the horizon where the game changes with the step
    present: Flags  # (nodes,): the state exists at that step
    row_start: Ints  # (nodes + 1,)
    shape_of: Indices  # (nodes,)
    table_start: Ints  # (shapes + 1,): each shape's first column in `table`
    options: Ints  # (shapes, players): the number of legal actions
    seat_start: Ints  # (players + 1,)
    owner: Ints  # (seats,): each seat's player
    headcount: Floats  # (players,)
    hop: int  # 1 where switching action moves an agent to that action's seat, else 0
    table: StageTable  # all shapes side by side

    @property
    def sizes(self) -> Ints:
        """(shapes,): the rows of each."""
        return self.table_start[1:] - self.table_start[:-1]


def joint_action_table(options: Ints) -> StageTable:
    """The table for one row a joint action, with the last agent's action changing fastest."""
    grid = np.arange(np.prod(options)).reshape(options)
    action = np.indices(options.tolist()).reshape(len(options), -1)
    moves = np.array([np.moveaxis(grid, agent, -1).ravel() for agent in range(len(options))])
    context = np.argsort(moves, axis=1) - action + grid.size * np.arange(len(options))[:, None]
    return StageTable(indices(action), np.ones(action.shape), ints(context), indices(moves.ravel()))


def side_by_side(tables: list[StageTable]) -> StageTable:
    """Blank columns at the end let a kernel read a whole vector from any row."""
    blank = np.zeros((len(tables[0].action), WIDTH), np.int32)
    tables = [*tables, StageTable(blank, np.zeros(blank.shape), ints(blank), blank[0, :0])]
    offsets = np.cumsum([0] + [len(table.moves) for table in tables])
    return StageTable(
        indices(np.hstack([table.action for table in tables])),
        np.ascontiguousarray(np.hstack([table.share for table in tables])),
        ints(np.hstack([table.context + offset for table, offset in zip(tables, offsets, strict=False)])),
        indices(np.concatenate([table.moves for table in tables])),
    )
