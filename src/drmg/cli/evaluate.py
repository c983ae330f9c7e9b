"""`drmg evaluate`."""

import drmg
from drmg.cli import options
from drmg.cli.describing import evaluation_fields, evaluation_lines, game_fields, game_lines
from drmg.cli.folder import claim, finish
from drmg.cli.parsing import ball_from
from drmg.cli.sources import open_game, open_policy
from drmg.cli.waiting import working


def evaluate(
    source: options.Game,
    policy: options.PolicySource,
    tv: options.Tv = None,
    support: options.Support = None,
    kl: options.Kl = None,
    chi_square: options.ChiSquare = None,
    contamination: options.Contamination = None,
    fictitious_tv: options.FictitiousTv = None,
    equilibrium: options.Equilibrium = "cce",
    horizon: options.Horizon = None,
    initial: options.Initial = None,
    discount: options.Discount = None,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """Give a policy's exact worst-case values and gap in a known game."""
    claim(out, ())
    ball = ball_from(tv, support, kl, chi_square, contamination, fictitious_tv)
    with working():
        game = open_game(source, horizon, initial, discount)
        check = drmg.evaluate(game, open_policy(policy, game), ball, equilibrium)
    summary = {**game_fields(game), "ball": repr(ball), "equilibrium": check.equilibrium, **evaluation_fields(check)}
    heading = f"Under {ball!r}, the policy's {check.equilibrium.upper()} gap is"
    finish(summary, [*game_lines(game), *evaluation_lines(check, heading)], as_json, out, {})
