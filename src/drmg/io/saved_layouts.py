"""Layouts as plain records, and back. Reading checks every index that a kernel could follow."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from drmg.io.archive import array_in, require
from drmg.kernels.arrays import starts_of
from drmg.model.count_layout import CountLayout
from drmg.model.errors import whole_number
from drmg.model.labels import Label, savable_label
from drmg.model.layout import NO_HORIZON, Layout, check_size
from drmg.model.limits import MOST_INDIVIDUALS, MOST_STEPS

Record = dict[str, Any]


def layout_record(layout: Layout) -> Record:
    record = {
        "horizon": layout.horizon,
        "layers": layout.layers,
        "states": savable_labels(layout.states),
        "agents": layout.agents,
        "actions": tuple(map(savable_labels, layout.actions)),
        "terminal": layout.terminal,
        "options": layout.options,
        "legal": layout.legal,
    }
    record |= {"lead": layout.lead} if layout.lead else {}
    return record | ({"population": layout.population} if isinstance(layout, CountLayout) else {})


def layout_from(record: Record) -> Layout:
    states = record["states"]
    layers = record["layers"]
    (agents, actions) = names_from(record)
    require(isinstance(states, range | tuple | list), "the states are not listed")
    horizon = check_size(record["horizon"], len(states), len(agents))
    require(type(layers) is int and layers in (1, horizon), "the layers do not fit the horizon")
    terminal = array_in(record, "terminal", bool, (len(states),))
    most = np.array([len(own) for own in actions])
    if not isinstance(states, range):
        require(len(set(zip(states, terminal.tolist(), strict=True))) == len(states), "states repeat")
    options = array_in(record, "options", np.int64, (len(states) * layers, len(agents)), 0, most)
    require(not options[np.repeat(terminal, layers)].any(), "a terminal state has actions")
    ends = np.repeat(np.tile(most - 1, len(options)), options.ravel())
    legal = array_in(record, "legal", np.int32, ends.shape, 0, ends)
    require(_rise_within(legal, options), "legal actions are out of order")
    fields = horizon, layers, states, agents, actions, terminal, options, legal
    lead = whole_number("lead", record.get("lead", 0), 0, MOST_STEPS if horizon == NO_HORIZON else 0)
    if "population" not in record:
        return Layout(*fields, lead=lead)
    population = tuple(whole_number("a type's agents", size, 1, MOST_INDIVIDUALS) for size in record["population"])
    fits = (
        len(population) == len(agents) and max(population) > 1 and (options[~np.repeat(terminal, layers)] == most).all()
    )
    require(fits and sum(population) <= MOST_INDIVIDUALS, "the numbers of agents do not fit the types")
    return CountLayout(*fields, population, lead=lead)


def names_from(record: Record) -> tuple[tuple[str, ...], tuple[tuple[Label, ...], ...]]:
    agents = record["agents"]
    actions = record["actions"]
    require(isinstance(agents, tuple) and all(isinstance(agent, str) for agent in agents), "an agent has no name")
    require(isinstance(actions, tuple) and len(actions) == len(agents), "the actions do not fit the agents")
    require(all(isinstance(own, tuple) and len(set(own)) == len(own) > 0 for own in actions), "actions repeat")
    return agents, actions


def _rise_within(values: Any, sizes: Any) -> bool:
    """Whether each of some consecutive runs rises strictly."""
    rising = np.ones(len(values) + 1, bool)
    rising[1:-1] = values[1:] > values[:-1]
    rising[starts_of(sizes)] = True
    return bool(rising.all())


def savable_labels(labels: Sequence[Label]) -> Sequence[Label]:
    return labels if isinstance(labels, range) else type(labels)(map(savable_label, labels))  # type: ignore[call-arg]
