"""Makes a user's own words fit for a message."""


def shortened(text: str, longest: int = 200) -> str:
    return text if len(text) <= longest else f"{text[: longest - 3]}..."


def quoted(value: object) -> str:
    """Short, and with control characters made visible."""
    return repr(shortened(str(value), 60))


def printable(text: str) -> str:
    """kubectl prints an Event or a status as it is, so control characters are spelt out."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
