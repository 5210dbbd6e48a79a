"""The examples in the README and the manual."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [
    "README.md",
    "CHANGELOG.md",
    *sorted(str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md")),
]

TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z"
# What differs from run to run: times of commits, hashes and the sizes of files.
VARYING = re.compile(rf"{TIME}|(?<![0-9a-f])[0-9a-f]{{16}}\b|[\d.]+ [KM]iB")


def examples(page):
    """The language and the text of each block of code."""
    return re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def exchanges(text):
    """Each command of a `console` block, and the output that is shown after it."""
    before, *parts = re.split(r"^\$ ", text, flags=re.MULTILINE)
    assert not before, f"a console block starts with $: {text}"
    for part in parts:
        command, *lines = part.splitlines(keepends=True)
        while not is_whole(command):
            command += lines.pop(0)
        yield command, "".join(lines)


def is_whole(command):
    try:
        shlex.split(command.rstrip("\n"))
    except ValueError:
        return False
    return True


def at_a_terminal(output):
    """There a job's messages have no time, and its notes have no level."""
    return re.sub(rf"^{TIME} (info: )?", "", output, flags=re.MULTILINE)


def shows(shown, output):
    """Whether a page's text is that output. `…` is any part of a line, or any lines if it stands alone."""

    def lines(text):
        text = re.sub("─+", "─", VARYING.sub("*", at_a_terminal(text)))
        return [" ".join(line.split()) + "\n" for line in text.strip().splitlines()]

    def pattern(line):
        return r"(?:.*\n)*" if line == "…\n" else ".*".join(map(re.escape, line.split("…")))

    return bool(re.fullmatch("".join(map(pattern, lines(shown))), "".join(lines(output))))
