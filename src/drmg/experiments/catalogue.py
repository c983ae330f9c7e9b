"""The shipped experiments by name. Importing this loads none of them."""

from typing import NamedTuple


class Experiment(NamedTuple):
    home: str  # "module:function" within drmg.experiments.shipped: it takes a Setting and returns a Reproduction
    summary: str


REPRODUCTIONS = {
    "cooperative": Experiment("roads:two_roads", "Robust value against samples and radius, for a team"),
    "general-sum": Experiment("roads:two_roads", "The same where the agents' interests differ"),
    "support-shift": Experiment("support_shift:support_shift", "Linear regret, and a certificate that stays open"),
    "joint-actions": Experiment("joint_actions:joint_actions", "Regret against episodes and joint actions"),
    "scaling": Experiment("scaling:scaling", "Samples to a given gap against horizon, states and radius"),
    "many-agents": Experiment("many_agents:many_agents", "Samples, time and memory against the number of agents"),
    "linear": Experiment("linear:linear", "A linear game learned with and without a ball, then perturbed"),
}
