"""`drmg.save` and `drmg.load`, for games, policies and runs.

Games bring Numba and runs bring pandas. They are imported late, so that loading a policy needs NumPy alone.
"""

import os
from typing import Any

from drmg.io.archive import read_archive, reading, require, write_archive
from drmg.io.saved_policies import policy_from, policy_record
from drmg.model.errors import DrmgError


def save(thing: Any, path: str | os.PathLike[str]) -> None:
    """Save a game, a policy or a run, by custom in a file named *.drmg. It appears whole or not at all.

    >>> import drmg
    >>> drmg.save(drmg.load_game("fishery"), "fishery.drmg")
    """
    from drmg.io.saved_games import game_record
    from drmg.model.game import MarkovGame
    from drmg.training.run import Run
    from drmg.training.saved_runs import run_record

    _check_path(path)
    if isinstance(thing, MarkovGame):
        write_archive(path, {"game": game_record(thing)})
    elif isinstance(thing, Run):
        write_archive(path, {"run": run_record(thing)})
    else:
        write_archive(path, {"policy": policy_record(thing)})


def load(path: str | os.PathLike[str]) -> Any:
    """The game, policy or run that `save` wrote. The file is checked, and no code in it is run.

    >>> import drmg
    >>> drmg.save(drmg.load_game("fishery", horizon=4), "short.drmg")
    >>> drmg.load("short.drmg").horizon
    4
    """
    _check_path(path)
    with reading(os.fspath(path)):
        ((kind, record),) = read_archive(path).items()
        if kind == "policy":
            return policy_from(record)
        from drmg.io.saved_games import game_from
        from drmg.training.saved_runs import run_from

        require(kind in ("game", "run"), "it holds no game, policy or run")
        return game_from(record) if kind == "game" else run_from(record)


def _check_path(path: object) -> None:
    if not isinstance(path, str | os.PathLike):
        raise DrmgError(f"a saved file's path must be text or a Path, not {type(path).__name__}")
