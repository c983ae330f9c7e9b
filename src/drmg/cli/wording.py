"""The library's messages hold Python arguments as data. The command shows its flags in their place."""

from collections.abc import Container

from drmg.model.errors import Argument, Message

_ACCESS = {
    "online": "a game or an environment, without --samples",
    "generative": "a game, with --samples",
    "offline": "a log table in place of the game",
}


def in_flags(message: object, flags: Container[str] | None = None) -> str:
    """`message` is text, an error or a warning. An argument that is not among `flags`, if given, stays as it is."""
    return "".join(part if isinstance(part, str) else _as_flag(part, flags) for part in Message(message).parts)


def flag_name(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _as_flag(argument: Argument, flags: Container[str] | None) -> str:
    value = argument.value
    if argument.name == "command":
        return f"drmg {value}"
    if argument.name == "access":
        return _ACCESS[str(value)]
    if flags is not None and argument.name not in flags:
        return str(argument)
    if argument.name == "stationary" and value is False:
        return "--by-step"
    if value is None or value is True:
        return flag_name(argument.name)
    numbers = value if isinstance(value, tuple) else (value,)
    written = ",".join(f"{each:g}" if isinstance(each, float) else str(each) for each in numbers)
    return f"{flag_name(argument.name)} {written}"
