"""One game, algorithm or ball of a study: a name, or a table with a name, settings and a label."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from drmg.games.catalogue import GAMES, parse_game
from drmg.model.errors import DrmgError, one_of
from drmg.training.catalogue import ALGORITHMS

BALLS = {
    "tv": "TV",
    "kl": "KL",
    "chi-square": "ChiSquare",
    "contamination": "Contamination",
    "fictitious-tv": "FictitiousTV",
}
# Keywords of the entry points that a study fills in, and the key that sets each.
_SET_BY_GRID = {"seed": "seeds", "equilibrium": "equilibria", "radius": "radii", "ball": "balls", "game": "games"}
_SET_BY_GRID |= {key: key for key in ("episodes", "samples", "target_gap")} | {"algorithm": "algorithms"}


class Entry(NamedTuple):
    settings: dict[str, Any]
    label: str


class Files:
    """The files that a study names, each read once. Runs know a file by its content, so it may move."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.contents: dict[str, bytes] = {}
        self._keys: dict[str, str] = {}

    def key(self, name: str) -> str:
        """The content's digest, with the suffixes that give its format."""
        if name not in self._keys:
            path = self.folder / name
            try:
                data = path.read_bytes()
            except (OSError, ValueError) as error:
                raise DrmgError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
            self._keys[name] = hashlib.sha256(data).hexdigest() + "".join(path.suffixes[-2:])
            self.contents[self._keys[name]] = data
        return self._keys[name]


def game_entry(given: object, files: Files) -> Entry:
    name, label, options = _split(given)
    if name.partition(":")[0].strip().lower() in GAMES:
        built_in, written = parse_game(name)
        return Entry({"name": built_in, "options": _plain(written | options)}, label or with_settings(name, options))
    if os.path.exists(files.folder / name):
        return Entry({"file": files.key(name), "options": options}, label or with_settings(name, options))
    if ":" not in name:
        raise DrmgError(f"there is no file or built-in game {name!r}; the games are {', '.join(GAMES)}")
    # A factory's module is imported by the workers. Where it is a file at hand, editing it makes its runs new.
    module = Path(*name.partition(":")[0].removesuffix(".py").split(".")).as_posix() + ".py"
    code = {"code": Files(Path()).key(module)} if os.path.isfile(module) else {}
    return Entry({"name": name, "options": options, **code}, label or with_settings(name, options))


def algorithm_entry(given: object, files: Files) -> Entry:
    name, label, options = _split(given)
    name = one_of("an algorithm", name, dict.fromkeys(each.name for each in ALGORITHMS))
    label, accesses = label or with_settings(name, options), [each.access for each in ALGORITHMS if each.name == name]
    usual = "offline" if "log" in options and "offline" in accesses else accesses[0]
    settings: dict[str, Any] = {"name": name, "access": one_of("access", options.pop("access", usual), accesses)}
    if "log" in options:
        if settings["access"] != "offline":
            raise DrmgError(f"only offline algorithms take a log, and {name} is {settings['access']}")
        settings["log"] = files.key(text("log", options.pop("log")))
    for key in sorted(options.keys() & _SET_BY_GRID.keys()):
        raise DrmgError(f"{key!r} is not a setting of one algorithm: give {_SET_BY_GRID[key]!r} in a [[grid]]")
    for key in sorted(options.keys() & {"workers", "progress", "checkpoint", "resume"}):
        raise DrmgError(f"{key!r} cannot be set in a study, which runs and keeps its runs itself")
    return Entry(settings | {"options": options}, label)


def ball_entry(given: object, files: Files) -> Entry:
    name, label, options = _split(given)
    name = one_of("a ball", name, BALLS)
    for key in sorted(options.keys() - ({"support"} if name == "tv" else set())):
        raise DrmgError(f"the {name} ball has no setting {key!r}; give its radius in 'radii'")
    return Entry({"name": BALLS[name], "options": options}, label or with_settings(BALLS[name], options))


def takes_ball(algorithm: Entry, ball: Entry) -> bool:
    wanted = algorithm.settings["name"], algorithm.settings["access"]
    balls = next(each.balls for each in ALGORITHMS if (each.name, each.access) == wanted)
    return not balls or ball.settings["name"] in balls


def text(name: str, value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise DrmgError(f"{name} must be some text, not {value!r}")
    return value


def _split(given: object) -> tuple[str, str, dict[str, Any]]:
    """The name, the label if there is one, and the other settings."""
    options = _plain(given if isinstance(given, Mapping) else {"name": given})
    if "name" not in options:
        raise DrmgError(f"'name' is missing from {given!r}")
    name, label = text("name", options.pop("name")), text("label", options.pop("label")) if "label" in options else ""
    return name, label, options


def with_settings(name: str, options: Mapping[str, Any]) -> str:
    return f"{name} ({', '.join(f'{key}={value}' for key, value in options.items())})" if options else name


def _plain(table: Mapping[str, Any]) -> dict[str, Any]:
    """The table as it will be recorded."""

    def simpler(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else os.fspath(value)

    try:
        return dict(json.loads(json.dumps(dict(table), allow_nan=False, default=simpler)))
    except (TypeError, ValueError):
        raise DrmgError(f"settings must be text, finite numbers, true or false, lists or tables: {table!r}") from None
