"""Names and data must not steer the terminal that shows them."""


def printable(value: str) -> str:
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in value)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
