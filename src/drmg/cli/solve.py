"""`drmg solve`."""

from typing import Annotated

import drmg
from drmg.cli import options
from drmg.cli.balls import BallFlags
from drmg.cli.describing import game_fields, game_lines, scenario_fields, scenario_lines
from drmg.cli.folder import POLICY, SAVED_POLICY, claim, finish
from drmg.cli.game_flags import GameFlags
from drmg.cli.groups import with_groups
from drmg.cli.options import flag
from drmg.cli.parsing import given, select_from
from drmg.cli.printing import table
from drmg.cli.waiting import working


@with_groups
def solve(
    source: options.Game,
    *,
    ball_flags: BallFlags,
    equilibrium: options.Equilibrium = "cce",
    select: options.Select = None,
    optimistic: Annotated[bool, flag("Plan for the best case, and not the worst.", None, "--optimistic")] = False,
    game_flags: GameFlags,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """Find a robust equilibrium of a game whose dynamics are known."""
    claim(out, [POLICY, SAVED_POLICY])
    with working():
        ball = ball_flags.open(game_flags)
        game = game_flags.open(source)
        plan = drmg.solve(game, ball, equilibrium, optimistic=optimistic, **given(select=select_from(select)))
    summary = {**game_fields(game), "ball": repr(ball), "equilibrium": plan.equilibrium, "values": plan.values}
    values = table({"agent": game.agents, f"{'best' if optimistic else 'worst'}-case value": plan.values})
    found = "Maximin play" if plan.equilibrium == "maximin" else f"A robust {plan.equilibrium.upper()}"
    found = f"An optimistic {plan.equilibrium.upper()}" if optimistic else found
    summary |= scenario_fields(plan)
    lines = [*game_lines(game), "", f"{found} under {ball!r}:", *values, *scenario_lines(plan)]
    if game.layout.endless:
        summary |= {"gap": plan.gap, "stationary": plan.policy.stationary}
        lines += [
            "",
            f"The policy is {'not ' * (not plan.policy.stationary)}stationary, and its gap is {plan.gap:.2g}.",
        ]
    files = {
        POLICY: lambda path: drmg.write_table(plan.policy.to_table(), path),
        SAVED_POLICY: lambda path: drmg.save(plan.policy, path),
    }
    finish(summary, lines, as_json, out, files)
