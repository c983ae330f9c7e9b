"""Users' text, made fit to show."""


def printable(text: object) -> str:
    """The text with its control characters spelled out, so that none can steer a terminal or break a line."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))
