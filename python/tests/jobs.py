"""Runs the command's jobs, and waits for what they land."""

import json
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from conftest import COMMAND


def run(*arguments, status=0, **how):
    """What the command says on standard error."""
    done = subprocess.run(
        [COMMAND, *arguments], capture_output=True, text=True, timeout=120, check=False, **how
    )
    assert done.returncode == status, done.stderr
    return done.stderr


def ingest(source, *flags, **how):
    return run("ingest", source, "t/", *flags, **how)


def refused(source, *flags, **how):
    return ingest(source, *flags, status=1, **how)


def rows(query="SELECT * FROM 't/' ORDER BY 1"):
    """Each as a tuple. It is `None` while there is no table."""
    done = subprocess.run(
        [COMMAND, "sql", "--format", "jsonl", query], capture_output=True, text=True, check=False
    )
    assert (
        done.returncode == 0
        or not list(Path().glob("*/_delta_log/*.json"))
        or "no table" in done.stderr
        or "not exist" in done.stderr
        # Its first commit came just after the query.
        or "has no Parquet" in done.stderr
    ), done.stderr
    return (
        None
        if done.returncode
        else [tuple(json.loads(it).values()) for it in done.stdout.splitlines()]
    )


def types():
    described = subprocess.check_output([COMMAND, "describe", "t/", "--format", "json"])
    return {it["name"]: it["type"] for it in json.loads(described)["columns"]}


def rejects(path="bad.jsonl"):
    return [json.loads(it) for it in Path(path).read_text().splitlines()]


class Job:
    def __init__(self, process, log):
        self.process, self.path = process, Path(log.name)

    @property
    def log(self):
        return self.path.read_text()

    def until(self, probe, expected=True):
        deadline = time.monotonic() + 60
        while (found := probe()) != expected:
            assert self.process.poll() is None, self.log
            assert time.monotonic() < deadline, (
                f"{found!s:.500} is not {expected!s:.500}\n{self.log}"
            )
            time.sleep(0.05)

    def says(self, text):
        self.until(lambda: text in self.log)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(30) == 0, self.log


@contextmanager
def running(*arguments, **how):
    """It ends with `kill -9`, unless it was stopped."""
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen([COMMAND, *arguments], stderr=log, **how) as process,
    ):
        try:
            yield Job(process, log)
        finally:
            process.kill()


def following(source, *flags):
    return running("ingest", source, "t/", "--follow", *flags)
