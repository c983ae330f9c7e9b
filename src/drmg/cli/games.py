"""`drmg games`."""

from drmg.cli import options
from drmg.cli.printing import paragraph, show


def games(as_json: options.Json = False) -> None:
    """List the built-in games and their parameters."""
    from drmg.games.catalogue import GAMES

    lines = []
    width = max(map(len, GAMES)) + 2
    for name, game in GAMES.items():
        defaults = (key if value is None else f"{key}={value}" for key, value in game.parameters.items())
        lines += [*paragraph(game.summary, name.ljust(width)), *paragraph(", ".join(defaults), " " * width)]
    lines += ["", "Set parameters after a colon: drmg solve intersection:cars=3,failure=0.2 --tv 0.1"]
    listed = {name: {"summary": game.summary, "parameters": game.parameters} for name, game in GAMES.items()}
    show({"games": listed}, lines, as_json)
