"""Users' text, such as a label or a key of `info`, made to stay text in a picture or a spreadsheet."""


def printable(text: str) -> str:
    """With escapes for control characters and line breaks."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def spreadsheet_text(text: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
