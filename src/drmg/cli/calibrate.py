"""`drmg calibrate`."""

from typing import Annotated, Any

import drmg
from drmg.cli import options
from drmg.cli.describing import certificate_fields, game_fields, game_lines
from drmg.cli.folder import POLICY, SAVED_POLICY, claim, finish
from drmg.cli.game_flags import GameFlags
from drmg.cli.groups import with_groups
from drmg.cli.logs import LogFlags
from drmg.cli.options import argument, flag
from drmg.cli.parsing import given, range_from
from drmg.cli.printing import paragraph
from drmg.cli.sources import open_policy
from drmg.cli.waiting import working
from drmg.model.errors import one_of

_PAGE = "report.html"
_ROWS = "rows.csv"
_CORRECTED = "corrected.drmg"
_DISTANCES = {"tv": "TV", "kl": "KL", "chi-square": "ChiSquare"}
_PRESENT_HELP = "The policy in use, chosen without this log. By default, the model's ordinary equilibrium."


@with_groups
def calibrate(
    source: Annotated[str, argument(f"The model. {options.GAME_HELP}", "MODEL")],
    log: Annotated[str, argument("A log of the real system (CSV, Parquet or Excel).", "LOG")],
    *,
    distance: Annotated[str, flag("How to measure the model's error (default tv).", "|".join(_DISTANCES))] = "tv",
    present: Annotated[str | None, flag(_PRESENT_HELP, "POLICY")] = None,
    on_policy: Annotated[bool, flag("The present policy played this log.", None, "--on-policy")] = False,
    equilibrium: options.Equilibrium = "cce",
    game_flags: GameFlags,
    log_flags: LogFlags,
    reward_range: Annotated[str | None, flag("What a real step could pay. By default, all seen.", "LOW,HIGH")] = None,
    confidence: options.Confidence = None,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """Correct a model by a real log, and recommend a policy. With --out, write a page about it."""
    claim(out, [_PAGE, POLICY, SAVED_POLICY, _ROWS, _CORRECTED])
    kind = _DISTANCES[one_of("--distance", distance, _DISTANCES)]
    settings = given(reward_range=range_from(reward_range), confidence=confidence)
    with working():
        model = game_flags.open(source, as_a_model=True)
        # A policy may speak of states that the model lacks.
        settings |= given(
            present=present and open_policy(present, model if present == "uniform" else None, model.horizon)
        )
        advice = drmg.recommend(
            model, log_flags.open(log), getattr(drmg, kind), on_policy=on_policy, equilibrium=equilibrium, **settings
        )
        fit = advice.fit
        lines = [
            *game_lines(model),
            *(line for each in (str(advice), *fit.lines, *fit.notes) for line in ["", *paragraph(each)]),
        ]
        summary = {**game_fields(model), "log": log, **_fields(advice)}
    if out is None:
        lines += ["", "Give --out DIR for the page, the policy and the corrected model."]
    files = {
        _PAGE: advice.write_page,
        POLICY: lambda path: drmg.write_table(advice.policy.to_table(), path),
        SAVED_POLICY: lambda path: drmg.save(advice.policy, path),
        _ROWS: lambda path: drmg.write_table(advice.rows, path),
        _CORRECTED: lambda path: drmg.save(fit.game, path),
    }
    finish(summary, lines, as_json, out, files)


def _fields(advice: Any) -> dict[str, Any]:
    fit = advice.fit
    decision = advice.decision
    proofs = advice.proofs or (None, None)
    return {
        "verdict": advice.verdict,
        "conclusion": str(advice),
        "distance": {"kind": fit.distance, "radius": fit.radius, "interval": fit.interval, "at_least": fit.at_least},
        "notes": fit.notes,
        "present": {"estimate": vars(decision.present), "certificate": proofs[0] and certificate_fields(proofs[0])},
        "candidate": {"estimate": vars(decision.candidate), "certificate": proofs[1] and certificate_fields(proofs[1])},
        "gain": vars(decision.gain),
    }
