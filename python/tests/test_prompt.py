"""The prompt, on a terminal."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios

import pytest
from conftest import COMMAND

WIDTH = 60
ESCAPES = re.compile(r"\x1b\[[?0-9;]*[a-zA-Z]|[\r\x07]")


@pytest.fixture
def enter(folder, sales):
    """Types a line, and gives what is shown until the next prompt."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 24, WIDTH, 0, 0))
    environment = os.environ | {"HOME": str(folder), "TERM": "xterm"}
    process = subprocess.Popen(
        [COMMAND, "sql"], stdin=theirs, stdout=theirs, stderr=theirs, env=environment
    )

    def shown():
        raw = b""
        while not re.search(r"\nlakehead> $", text := ESCAPES.sub("", raw.decode(errors="ignore"))):
            assert select.select([ours], [], [], 60)[0], text
            raw += os.read(ours, 1 << 16)
        return text[re.match(r"(?s)(.*?;|.*?)\n", text).end() :].removesuffix("lakehead> ")

    def enter(line):
        os.write(ours, f"{line}\r".encode())
        return shown()

    shown()
    yield enter
    os.write(ours, b".quit\r")
    assert process.wait(30) == 0


def test_commands_start_with_a_dot(enter):
    assert ".maxrows" in enter(".help")
    enter("CREATE VIEW v AS SELECT 1 AS n;")
    assert re.search(r"v +│ view", enter(".tables"))
    enter(".timer on")
    assert "Took" in enter("FROM v;")
    enter(".timer off")
    enter(".mode jsonl")
    assert enter("FROM v;") == '{"n":1}\n'
    assert ".help" in enter(".tabels")


def test_tab_completes_keywords_tables_columns_and_paths(enter):
    enter(".mode csv")
    enter("CREATE VIEW recent AS FROM 'sal\t' WHERE id = 101;")
    assert enter("FROM rec\t SEL\t regi\t, date_ad\t(day, 1) AS d;").endswith("eu,2026-01-02\n")


def test_large_result_shows_its_ends_within_the_width(enter):
    lines = enter("SELECT value AS n, repeat('é', 200) AS s FROM range(1000);").splitlines()
    numbers = [it.split()[0] for it in lines if "│" in it][1:]
    assert numbers == [*map(str, range(20)), "…", *map(str, range(980, 1000))]
    assert lines[-1].startswith("1,000 rows (40 shown)") and max(map(len, lines)) <= WIDTH
    wide = enter("PIVOT range(50) ON value;").splitlines()
    assert "50 columns" in wide[-1] and max(map(len, wide)) <= WIDTH and wide[0].split()[0] == "0"
    enter(".maxrows off")
    assert len(enter("FROM range(1000);").splitlines()) == 1002
