"""The library's advice names Python keywords. On the command line it should name flags."""

import re

_PHRASES = {
    'TV(radius, support="nominal") or KL': "--support nominal or --kl",
    "use TV(0)": "use --tv 0",
    "stationary=False": "--by-step",
    "stationary=True": "--stationary",
    "(states)": "(--states)",
    "(actions)": "(--actions)",
    "needs a horizon": "needs a horizon (--horizon)",
    'drmg.learn_generative(algorithm="q-ftrl")': "drmg learn --algorithm q-ftrl",
    "drmg.learn_generative,": "--samples,",
    "drmg.evaluate's": "drmg evaluate's",
    "(drmg.learn)": "(a game or an environment, without --samples)",
    "(drmg.learn_generative)": "(a game, with --samples)",
    "(drmg.learn_offline)": "(a log table in place of the game)",
    "drmg.learn ": "drmg learn ",
}
_COMPOUND = "min_probability|fixed_rewards|noisy_rewards|reward_range|target_gap|bonus_scale"
_PLAIN = "states|actions|horizon|initial|discount|episodes|samples|confidence|objective|log|radii"
_ADVICE = re.compile(
    r"(?<!\w)'[^']*'"  # a user's label, which stays as it is
    r"|(?:its settings|the keys) are .*"  # names for --set, or in a study file
    rf"|(?P<phrase>{'|'.join(map(re.escape, _PHRASES))})"
    rf"|(?<![\w/-])(?P<keyword>(?:{_COMPOUND})(?![\w/]|\.\w)|(?:{_PLAIN})(?==))"
    r"(?:=(?:True|\((?P<pair>[^()]*)\)|(?P<number>\d(?:[\w.-]*\w)?))?)?"
)


def in_flags(text: str) -> str:
    return _ADVICE.sub(_as_flag, text)


def _as_flag(found: re.Match[str]) -> str:
    if found["phrase"]:
        return _PHRASES[found["phrase"]]
    if not found["keyword"]:
        return found[0]
    value = (found["pair"] or found["number"] or "").replace(" ", "")
    return f"--{found['keyword'].replace('_', '-')} {value}".strip()
