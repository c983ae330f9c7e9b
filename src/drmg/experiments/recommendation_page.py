"""A recommendation in plain words, as a page for someone who has to decide."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from drmg.calibration.calibrating import Calibration
from drmg.certificate.intervals import Interval
from drmg.certificate.statement import Certificate, listed, rounded_down
from drmg.experiments.decision import CHANGE, FEWEST_EPISODES, KEEP, Decision
from drmg.experiments.pages import table_html, write_page
from drmg.io.text import printable
from drmg.kernels.arrays import Floats
from drmg.model.frames import agent_columns
from drmg.model.labels import agent_order
from drmg.model.policy import TabularPolicy
from drmg.planning.comparison import Comparison

_LINES = 6
_STYLE = """
body { font: 17px/1.5 system-ui, sans-serif; color: #1a1a1a; max-width: 58rem; margin: 2rem auto; padding: 0 1rem }
h1, h2, p, li, td, th { overflow-wrap: anywhere } h1 { font-size: 1.7rem; line-height: 1.2; margin: .2rem 0 .6rem }
h2 { font-size: 1.2rem; border-top: 1px solid #ddd; padding-top: 1rem; margin-top: 2rem }
header { border-left: 6px solid #E69F00; background: #f6f6f4; padding: .8rem 1.2rem } header p { margin: .4rem 0 }
header.change { border-color: #0072B2 } header.keep { border-color: #009E73 }
.small { font-size: 14px; color: #555 } li { margin: .3rem 0 }
table { border-collapse: collapse; font-size: 15px; width: 100% } th { background: #f3f3f3; overflow-wrap: normal }
td { min-width: 5.5rem }
th, td { padding: .35rem .5rem; text-align: left; border-bottom: 1px solid #e6e6e6; vertical-align: top }
.number { text-align: right; font-variant-numeric: tabular-nums } td.number { white-space: nowrap }
figure { margin: 1rem 0 } .label { font-size: 15px; margin-top: .5rem }
.track { position: relative; height: 18px; background: #f3f3f3 } * { print-color-adjust: exact }
.track * { position: absolute; background: currentColor } .track i { top: 6px; height: 6px; opacity: .45 }
.track b { top: 2px; width: 14px; height: 14px; margin-left: -7px; border-radius: 50% }
@media (max-width: 40rem) {
  body { margin-top: 1rem } tr:first-child { display: none } tr, table, tbody { display: block }
  tr { border-bottom: 1px solid #ccc; padding: .4rem 0 }
  td, td.number { display: grid; grid-template-columns: 42% 1fr; gap: .6rem; border: 0; padding: .1rem 0 }
  td.number { text-align: left; white-space: normal } td::before { content: attr(data-of); color: #555 }
}
"""
_MEANINGS = {
    "TV": "A distance of 0 means that the model has the chances of what happens next exactly right, and 1 that it has "
    "them wholly wrong. At 0.1, a tenth of the probability lies on the wrong outcomes.",
    "KL": "The KL distance is 0 if the model has the chances of what happens next exactly right. It grows fastest "
    "where the model takes a real outcome to be rare.",
    "ChiSquare": "The chi-square distance is 0 if the model has the chances of what happens next exactly right. It "
    "grows fastest where the model takes a real outcome to be rare.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    """All that the page shows. Both policies are in the corrected model's layout."""

    fit: Calibration
    present: TabularPolicy
    candidate: TabularPolicy  # the corrected model's robust equilibrium
    decision: Decision
    comparison: Comparison  # from the present policy to the candidate, in the corrected model
    modelled_values: Floats  # (agents,): what the model promised for the present policy
    rows: pd.DataFrame  # where the model is wrong, with the effects on the present policy
    proofs: tuple[Certificate, Certificate] | None  # for the two, from the log alone; they hold together
    why_unproved: str
    worth_playing: pd.DataFrame  # the rows whose doubt bears most on the choice
    trial_episodes: int | None  # of each policy, to show the estimated gain without any model
    trial: tuple[int, Certificate] | None  # some episodes of the candidate, and what they would probably prove
    present_was_given: bool
    reward_range: Floats  # (agents, 2): what the proofs take a step to pay
    range_was_given: bool


def conclusion(evidence: Evidence) -> list[str]:
    """A headline, and then its reasons."""
    decision = evidence.decision
    agents = evidence.fit.model.agents
    in_all = " in all" * (len(agents) > 1)
    gain = decision.gain
    change = f"{_number(abs(gain.values[-1]))} {'less' if gain.values[-1] < 0 else 'more'}"
    estimated = (
        f"The new policy is estimated to earn {change} {_per(evidence)}{in_all} than the present one, which earns "
        f"about {_number(decision.present.values[-1])}. "
        f"The change is likely to lie between {_signed(gain.low[-1])} and {_signed(gain.high[-1])}."
    )
    rivals = len(agents) > 1
    old_gap, new_gap = (_number(gap * (gap > decision.material / 100)) for gap in decision.gaps)
    if decision.verdict == CHANGE:
        losing = [
            f"{_agent(agent, capital=True)} is estimated to lose {_number(-own)}."
            for agent, own in zip(agents, gain.values, strict=False)
            if own < -decision.material / len(agents)
        ]
        if gain.low[-1] < 0 < gain.values[-1]:
            losing.append(f"The chance that it earns less{in_all} is put at {_percent(1 - decision.chance)}.")
        together = (
            f"All agents must change together. One of them could gain about {new_gap} by leaving the new policy, "
            f"and {old_gap} by leaving the present one."
        )
        return [
            "Change to the new policy.",
            estimated,
            *losing,
            *[together] * rivals,
            "These are estimates, and not guarantees.",
        ]
    if decision.verdict == KEEP:
        earns = f"It is estimated to earn {_number(decision.present.values[-1])} {_per(evidence)}{in_all}."
        at_most = max(decision.most_to_gain, decision.material / 10)
        others = f"Planning anew is unlikely to add more than {_number(at_most)}."
        if decision.most_to_gain > decision.material:
            others = f"The policy that the corrected model leads to would earn about {change}."
        unsteady = [f"But an agent could gain about {old_gap} by leaving it."] * bool(
            rivals and decision.gaps[0] > decision.material
        )
        return ["Keep the present policy.", earns, others, *unsteady]
    headline = "Not enough data to decide."
    if evidence.fit.episodes < FEWEST_EPISODES:
        episodes = f"{evidence.fit.episodes} episode{'s' * (evidence.fit.episodes > 1)}"
        return [headline, f"The log has only {episodes}. Keep the present policy, and log at least {FEWEST_EPISODES}."]
    better = (
        f"A policy that earns up to {_number(decision.most_to_gain)} more may exist, but the log does not show which."
    )
    return [headline, "Keep the present policy for now.", *([] if _alike(evidence) else [estimated]), better]


def write_recommendation(path: Path, evidence: Evidence) -> None:
    fit = evidence.fit
    headline, *reasons = conclusion(evidence)
    name = printable(fit.model.name)
    name = "" if name == "game" else name
    source = f"The model{f' “{name}”' * bool(name)}, set beside {fit.steps:,} real steps"
    if fit.model.discount < 1:
        source += f". An episode's reward is discounted: each step counts {fit.model.discount:g} times the one before"
    body = [
        f'<header class="{evidence.decision.verdict}">{_small(source)}<h1>{headline}</h1>{_text(*reasons)}</header>',
        *_worth(evidence),
        *_errors(evidence),
        *_changes(evidence),
        *_proofs(evidence),
        *_more_data(evidence),
        *_assumptions(evidence),
    ]
    write_page(path, "calibrate", ": ".join(filter(None, [name, headline])), _STYLE, body)


def _worth(evidence: Evidence) -> Iterator[str]:
    decision = evidence.decision
    agents = evidence.fit.model.agents
    promised = np.append(evidence.modelled_values, evidence.modelled_values.sum())
    estimates = {"Present policy": decision.present} | ({} if _alike(evidence) else {"New policy": decision.candidate})
    bars = {"Present policy, as the model promised": (Interval(promised, promised, promised), "#666666")}
    for (name, estimate), colour in zip(estimates.items(), ("#D55E00", "#0072B2"), strict=False):
        bars[f"{name}, in the real system"] = estimate, colour
    low = min(each.low[-1] for each, _ in bars.values())
    span = max(max(each.high[-1] for each, _ in bars.values()) - low, 5 * decision.material) or 1.0
    yield "<h2>What each policy is worth</h2><figure>"
    for name, (each, colour) in bars.items():
        left, middle, right = (4 + 92 * (end[-1] - low) / span for end in (each.low, each.values, each.high))
        shown = _number(each.values[-1]) if each.values is promised else each.figures()[-1]
        yield f'<div class="label">{name}: <b>{shown}</b></div><div class="track" style="color:{colour}">'
        yield f'<i style="left:{left:.1f}%;width:{right - left:.1f}%"></i><b style="left:{middle:.1f}%"></b></div>'
    total = ", for all agents together" * (len(agents) > 1)
    yield f'<figcaption class="small">Estimated reward {_per(evidence)}{total}; higher is to the right. '
    yield f"Each bar is a {100 * evidence.fit.confidence:.10g}% range.</figcaption></figure>"
    if len(agents) > 1:
        columns = {name: each.figures()[:-1] for name, each in estimates.items()}
        columns |= {} if _alike(evidence) else {"Change": decision.gain.figures()[:-1]}
        yield _table({"Agent": agents, **columns}, columns)


def _errors(evidence: Evidence) -> Iterator[str]:
    fit = evidence.fit
    yield "<h2>How far off the model is</h2>"
    if math.isinf(fit.radius):
        yield _text(*fit.lines)
    else:
        low, high = fit.interval
        least = math.floor(1000 * fit.at_least) / 1000
        surprised = fit.correction.surprises.times.any()
        yield _text(
            f"On an average logged step, {fit.subject} is about {fit.radius:.3f} from the real system (likely "
            f"{low:.3f} to {high:.3f}).",
            f"With {100 * fit.confidence:.10g}% confidence, it is at least {least:.3f}." * (least > 0),
            "The log does not prove that its chances are wrong." * (not fit.at_least and not surprised),
        )
    yield _small(_MEANINGS[fit.distance]) + _bullets(fit.notes)
    rows = evidence.rows.assign(effect=evidence.rows[agent_columns("effect", fit.model.agents)].sum(axis=1))
    rows = rows[
        (rows["corrected"] - rows["modelled"] >= 0.01) | (rows["effect"].abs() > evidence.decision.material / 2)
    ]
    if rows.empty:
        return
    rows = rows.sort_values("effect", key=abs, ascending=False, kind="stable").head(_LINES)
    yield _text("These errors matter most to the present policy.")
    columns = {
        **_situations(evidence, rows),
        "Most underrated next state": rows["more_likely"],
        "Its chance: model → corrected": [
            f"{_percent(old)} → {_percent(new)}" for old, new in rows[["modelled", "corrected"]].to_numpy()
        ],
    }
    if not fit.correction.matched.by_reward:
        columns["Pays more"] = [
            _signed(each) for each in rows[agent_columns("pays_more", fit.model.agents)].sum(axis=1)
        ]
    columns["Effect on reward"] = [_signed(each) for each in rows["effect"]]
    yield _table(columns, ["Its chance: model → corrected", "Pays more", "Effect on reward"])
    if fit.steps < fit.logged_steps:
        yield _small(f"Times logged leaves out {fit.logged_steps - fit.steps:,} steps that do not say where they led.")


def _changes(evidence: Evidence) -> Iterator[str]:
    subject = "the new policy does" if evidence.decision.verdict == CHANGE else "a new policy would do"
    yield f"<h2>What {subject} differently</h2>"
    if _alike(evidence):
        yield _text("Nothing: the corrected model leads to the present policy wherever play gets to.")
        return
    agents = evidence.fit.model.agents
    differences = evidence.comparison.differences
    shown = differences.head(_LINES)
    yield _text(
        f"It would act otherwise at {_percent(evidence.comparison.share)} of the present policy's steps.",
        f"These are the {len(shown)} most often met of {len(differences):,} differences." * (len(differences) > _LINES),
        "The data do not show that it is better." * (evidence.decision.verdict != CHANGE),
    )
    effects = shown[agent_columns("change", agents)].sum(axis=1)
    spans = shown[["first_step", "last_step"]].to_numpy().tolist()
    columns = {
        "State": shown["state"],
        "Steps": [_steps(*span) for span in spans],
        "Present policy": [_play(agents, each) for each in shown["first"]],
        "New policy": [_play(agents, each) for each in shown["second"]],
        f"Visits {_per(evidence)}: present → new": [
            f"{old:.2f} → {new:.2f}" for old, new in shown[["visits_first", "visits_second"]].to_numpy()
        ],
        "Effect on reward": [_signed(each * (abs(each) > 1e-6 * evidence.decision.material)) for each in effects],
    }
    yield _table(columns, list(columns)[-2:])
    yield _small("Steps count from 0. An effect is that of one change, with the present policy played after it.")


def _proofs(evidence: Evidence) -> Iterator[str]:
    yield "<h2>What is guaranteed</h2>"
    if evidence.proofs is None:
        yield _text(f"Nothing, because {evidence.why_unproved}.")
        return
    agents = evidence.fit.model.agents
    low, high = evidence.reward_range[:, 0].min(), evidence.reward_range[:, 1].max()
    percent = f"{100 * evidence.fit.confidence:.10g}%"
    seen = " That range is only what the model and the log show, and a worse event would void these figures."
    yield _text(
        f"These use the log, and none of the model's chances. They take every step to pay between {low:g} and "
        f"{high:g}.{seen * (not evidence.range_was_given)} Then, with {percent} confidence, "
        f"the {'discounted ' * (evidence.fit.model.discount < 1)}reward {_per(evidence)} is on average at least:"
    )
    names = ["Present policy", *([] if _alike(evidence) else ["New policy"])]
    columns = {name: _floors(agents, proof) for name, proof in zip(names, evidence.proofs, strict=False)}
    yield _table({"Agent": agents, **columns}, [])
    if not _alike(evidence):
        yield _text(
            "A low figure for the new policy does not say that it is poor. A log proves little about a policy that "
            "was chosen from it, and a trial of that policy would prove more."
        )


def _per(evidence: Evidence) -> str:
    return "in the long run" if evidence.fit.model.layout.endless else "an episode"


def _more_data(evidence: Evidence) -> Iterator[str]:
    fit = evidence.fit
    lines = []
    if evidence.trial_episodes is not None:
        lines.append(
            f"About {float(f'{evidence.trial_episodes:.2g}'):,.0f} episodes of each policy would show a gain of the "
            "estimated size by plain averages, four times in five."
        )
    if evidence.trial is not None and (evidence.decision.verdict != KEEP or _alike(evidence)):
        episodes, proof = evidence.trial
        floors = listed(
            [f"{_number(value)} for {_agent(agent)}" for agent, value in zip(proof.agents, proof.values, strict=True)]
        )
        which = "present" if _alike(evidence) else "new"
        trial = f"{episodes} episodes of the {which} policy"
        lines.append(f"If the estimates hold, {trial} would prove about {floors}, for a system that shifts no further.")
    lines.append(
        f"An event that comes less than once in {max(1, fit.steps // 3):,} steps may not have shown in this log."
    )
    yield "<h2>What more data would settle</h2>" + _bullets(lines)
    if evidence.decision.verdict != KEEP and len(evidence.worth_playing):
        yield _text("The choice of policy depends most on what is still unknown about these.")
        yield _table(_situations(evidence, evidence.worth_playing.head(5)), [])


def _assumptions(evidence: Evidence) -> Iterator[str]:
    fit = evidence.fit
    played = fit.correction.played
    lines = [
        "The real system stays as it was while it was logged.",
        "What happens next depends only on the state and the actions.",
        "No step was left out of the log because of how it went.",
        f"The log covers {played.sum():,} of the model's {fit.model.layout.row_count:,} pairs of a state and actions. "
        "The estimates take the others to be wrong in the same ways as those.",
        "The log's episodes are numbered in order of time.",
    ]
    if not evidence.present_was_given:
        lines.append("No present policy was given, so it is taken to be the one that the model alone leads to.")
    if len(fit.game.states) > len(fit.model.states):
        lines.append("In states that the model lacks, the present policy acts at random unless it says otherwise.")
    if evidence.proofs is not None:
        # The page shows no bound on deviations.
        conditions = [each for each in evidence.proofs[0].conditions if "legal" not in each]
        lines.append(f"For the guarantees: {listed(conditions).replace('the policy', 'the present policy')}.")
    yield "<h2>What was assumed</h2>" + _bullets(lines)


def _alike(evidence: Evidence) -> bool:
    return bool(evidence.comparison.differences.empty)


def _floors(agents: Sequence[str], proof: Certificate) -> list[str]:
    assert proof.limits is not None
    floors = [
        rounded_down(value) + " (no more than the range of rewards implies)" * bool(value <= least)
        for value, least in zip(proof.values, proof.limits[0], strict=True)
    ]
    return [floors[agent] for agent in agent_order(agents, proof.agents)]


def _situations(evidence: Evidence, rows: pd.DataFrame) -> dict[str, Any]:
    agents = evidence.fit.model.agents
    actions = zip(*(rows[name].tolist() for name in agent_columns("action", agents)), strict=True)
    return {
        **({"Step": rows["step"]} if "step" in rows else {}),
        "State": rows["state"],
        "Actions": [_play(agents, each) for each in actions],
        "Times logged": [f"{each:,}" for each in rows["visits"]],
    }


def _play(agents: Sequence[str], play: Any) -> str:
    if isinstance(play, dict):
        likeliest = sorted(play, key=play.__getitem__, reverse=True)
        shown = [f"{_play(agents, each)} ({_percent(play[each])})" for each in likeliest[:3]]
        return "; or ".join(shown + ["others"] * (len(play) > 3))
    return (
        str(play[0])
        if len(agents) == 1
        else ", ".join(f"{agent}:\N{NO-BREAK SPACE}{own}" for agent, own in zip(agents, play, strict=True))
    )


def _agent(name: str, *, capital: bool = False) -> str:
    return "the agent" if name == "agent" else f"{'Agent' if capital else 'agent'} {name}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value + 0.0:.3g}"


def _signed(value: float) -> str:
    return "+" * bool(value > 0) + _number(value)


def _percent(share: float) -> str:
    return f"{float(f'{100 * share:.2g}'):g}%" if share > 1e-5 or not share else "under 0.001%"


def _shown(text: object) -> str:
    return "\N{NO-BREAK SPACE}".join(map(printable, str(text).split("\N{NO-BREAK SPACE}")))


def _text(*sentences: str) -> str:
    return f"<p>{escape(_shown(' '.join(filter(None, sentences))))}</p>"


def _small(text: str) -> str:
    return f'<p class="small">{escape(_shown(text))}</p>'


def _bullets(lines: Iterable[str]) -> str:
    items = "".join(f"<li>{escape(_shown(line))}</li>" for line in lines)
    return items and f"<ul>{items}</ul>"


def _table(columns: dict[str, Any], numbers: Iterable[str]) -> str:
    return table_html(pd.DataFrame({name: list(map(_shown, cells)) for name, cells in columns.items()}), list(numbers))


def _steps(first: float, last: float) -> str:
    if last == math.inf:
        return f"From {first:.0f} on" if first else "All"
    return f"{first:.0f}" if first == last else f"{first:.0f} to {last:.0f}"
