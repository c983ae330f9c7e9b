"""A user's classes and functions in a study: how they reach the workers, and what tells one version from the next."""

import hashlib
import os
import re
import sys
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle

from drmg.experiments.files import Contents, Files
from drmg.model.errors import DrmgError
from drmg.model.user_code import name_of, search_current_folder

_PICKLED = ".pickle"
_NAMED = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")


def code_keys(parts: Mapping[str, Any], files: Files) -> dict[str, str]:
    """A key for each part that is code, or names some as "module:Name". Editing the code changes its key."""
    keys = {}
    for part, value in parts.items():
        if callable(value):
            keys[part] = _pickled(value, files)
        elif isinstance(value, str) and _NAMED.fullmatch(value):
            search_beside(value, files)
            if path := module_file(value, sys.path):
                keys[part] = _digest(path.read_bytes())
    return keys


def with_code(entry: Mapping[str, Any], files: Contents) -> tuple[Any, dict[str, Any]]:
    """In a worker: an entry's name and options, with each class or function that was sent in the place of its name."""
    parts = {"name": entry["name"], **entry["options"]}
    for part, key in entry.get("code", {}).items():
        if key.endswith(_PICKLED):
            parts[part] = cloudpickle.loads(files[key])
    return parts.pop("name"), parts


def sent_keys(entry: Mapping[str, Any]) -> list[str]:
    return [key for key in entry.get("code", {}).values() if key.endswith(_PICKLED)]


def search_beside(name: str, files: Files) -> None:
    """Let "module:Name" be found beside the study file, or else in the current folder. Local workers follow suit."""
    search_current_folder()
    folder = os.path.abspath(files.folder)
    if module_file(name, [folder]) and sys.path[0] != folder:
        sys.path.insert(0, folder)


def module_file(name: str, folders: Iterable[str | Path]) -> Path | None:
    """The file that a fresh worker would import for "module:Name". This process may hold an older one."""
    module = "/".join(name.partition(":")[0].removesuffix(".py").split("."))
    paths = (Path(folder, module + ending) for folder in folders for ending in ("/__init__.py", ".py"))
    return next(filter(os.path.isfile, paths), None)


def is_importable(code: Any) -> bool:
    """Whether a worker can find it by name, as it cannot if a script, a notebook or a function defined it."""
    module, _, path = name_of(code).partition(":")
    found: Any = None if module == "__main__" else sys.modules.get(module)
    for attribute in path.split("."):
        found = getattr(found, attribute, None)
    return found is code


def _pickled(code: Any, files: Files) -> str:
    try:
        data = cloudpickle.dumps(code)
        key = _digest(repr(_described(code, [])).encode()) + _PICKLED
    except Exception as error:
        raise DrmgError(
            f"{name_of(code)} cannot be sent to the workers ({error}); "
            'move it to a file of its own, and name it as "module:Name"'
        ) from None
    files.contents.setdefault(key, data)
    return key


def _described(value: Any, open_above: list[int]) -> Any:
    """All that decides what the value does, in a form that is the same in every process, as a pickle is not.

    So a script may grow a longer list of seeds, and keep the runs of the class that it defines.
    """
    if value is None or isinstance(value, str | bytes | int | float | complex):
        return value
    if id(value) in open_above:
        return "itself", open_above.index(id(value))
    inner = partial(_described, open_above=[*open_above, id(value)])
    if isinstance(value, ModuleType):
        return value.__name__, _module_digest(value.__name__)
    if isinstance(value, list | tuple):
        return [type(value).__name__, *map(inner, value)]
    if isinstance(value, set | frozenset):
        return sorted(repr(inner(each)) for each in value)
    if isinstance(value, dict):
        return [(inner(key), inner(each)) for key, each in value.items()]
    if is_importable(value):
        return name_of(value), _module_digest(value.__module__)
    parts = _parts(value)
    return _digest(cloudpickle.dumps(value)) if parts is None else inner(parts)


def _parts(value: Any) -> list[Any] | None:
    """What code is made of, or None for data."""
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
    if isinstance(value, FunctionType):
        used = {name: value.__globals__[name] for name in _names_in(value.__code__) if name in value.__globals__}
        closed_over = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, closed_over, used]
    if isinstance(value, type):
        # Python's own entries, such as the line that the class starts on, change nothing about what it does.
        members = {
            name: member
            for name, member in vars(value).items()
            if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
        }
        return [value.__name__, value.__bases__, members]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, cached_property):
        return [value.func]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if hasattr(value, "__wrapped__"):
        return [type(value), value.__wrapped__]
    if hasattr(value, "__dict__") and (callable(value) or not is_importable(type(value))):
        return [type(value), vars(value)]
    return None


def _names_in(code: CodeType) -> list[str]:
    nested = [name for each in code.co_consts if isinstance(each, CodeType) for name in _names_in(each)]
    return [*code.co_names, *nested]


def _module_digest(module: str) -> str:
    # The version of drmg is part of every run already.
    path = None if module.partition(".")[0] == "drmg" else module_file(module, sys.path)
    return _digest(path.read_bytes()) if path else ""


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
