"""Jobs that run unattended: a file of them, their metrics and logs, their rejects, and a folder that keeps growing."""

import json
import os
import re
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from jobs import following, ingest, refused, rejects, rows, run, running
from topics import Topic

JOBS = """
metrics = "127.0.0.1:0"

[options]
tier_age = "1s"

[[job]]
name = 'a "b"'
source = "${TOPIC}"
table = "clicks/"
rejects = "bad.jsonl"
options.kafka.client.id = "mine"

[[job]]
source = "app.csv"
table = "lines/"
select = "SELECT id * 2 AS id FROM source"
options = { delimiter = ";", header = true }
"""


def get(job, path):
    job.says("Serving")
    try:
        with urllib.request.urlopen(re.search("(http://.*)/metrics", job.log)[1] + path) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def test_job_that_fails_leaves_the_others_running_and_starts_again(folder):
    topic, home = Topic(), folder / "etc"
    home.mkdir()
    (home / "jobs.toml").write_text(JOBS)
    variables = os.environ | {"TOPIC": topic.url}
    topic.send({"id": 1})
    topic.send(b"not JSON")
    said = run("run", "etc/jobs.toml", "--check", env=variables, status=1)
    assert 'a "b": It can run' in said and re.search("error: lines: .*app.csv does not exist", said)
    assert os.listdir(home) == ["jobs.toml"]
    with running("run", "etc/jobs.toml", "--log-format", "json", env=variables) as job:
        job.until(lambda: rows("FROM 'etc/clicks/'"), [(1,)])
        job.until(
            lambda: get(job, "/health"),
            (503, '{"status":"unhealthy","jobs":{"a \\"b\\"":"running","lines":"failed"}}\n'),
        )
        (home / "app.csv").write_text("id;name\n4;x\n")
        job.until(lambda: rows("FROM 'etc/lines/'"), [(8,)])
        job.until(lambda: get(job, "/health")[0], 200)
        job.until(
            lambda: bool(
                re.search('maintenance_runs_total{name="lines"} [1-9]', get(job, "/metrics")[1])
            )
        )
        text = get(job, "/metrics")[1]
        subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
        values = {
            name: float(value)
            for name, value in re.findall(r'lakehead_(\w+){name="a \\"b\\""} (.*)', text)
        }
        assert (
            values.items()
            >= {
                "up": 1,
                "rows_total": 1,
                "rejects_total": 1,
                "lag_records": 0,
                "restarts_total": 0,
            }.items()
        )
        assert (
            values["read_bytes_total"] > 0
            and values["commit_seconds_count"] > 0
            and "log_age_seconds" in values
        )
        assert get(job, "/other")[0] == 404
        job.stop()
        lines = [json.loads(it) for it in job.log.splitlines()]
        assert {("error", "lines"), ("info", 'a "b"')} <= {(it["level"], it["job"]) for it in lines}


@pytest.mark.parametrize(
    ("text", "naming"),
    [
        ("", "no job"),
        ('[[job]]\nsource = "a"\ntabel = "t"', "line 3: unknown field `tabel`"),
        ('[[job]]\nsource = "a"\ntable = "t"\nfollow = "hunter2"', "line 4: expected a boolean"),
        ('[[job]]\nsource = "a"\ntable = "t"\noptions.x = "hunter2', "line 4"),
        ('[[job]]\nsource = "${NOT_SET}"\ntable = "t"', "job 1: the variable NOT_SET is not set"),
        (
            '[[job]]\nsource = "a"\ntable = "t"\nevery = "hunter2"',
            "job 1: every: it must be a time",
        ),
        (
            '[[job]]\nsource = "a"\ntable = "t"\noptions.pasword = "hunter2"',
            "unknown option 'pasword'",
        ),
        (
            '[[job]]\nsource = "a"\ntable = "t"\n[[job]]\nsource = "b"\ntable = "t/"',
            "two jobs are called t",
        ),
    ],
)
def test_mistake_in_the_file_is_named_without_its_value(text, naming):
    Path("jobs.toml").write_text(text)
    said = run("run", "jobs.toml", status=1)
    assert "jobs.toml: " in said and naming in said and "hunter2" not in said


def test_file_saved_on_windows_runs_jobs_that_end():
    Path("a.jsonl").write_text('{"id": 1}\n')
    jobs = [
        f'[[job]]\r\nsource = "{it}.jsonl"\r\ntable = "{it}/"\r\nfollow = false\r\n' for it in "ab"
    ]
    Path("jobs.toml").write_bytes(b"\xef\xbb\xbf" + "".join(jobs).encode())
    assert "1 of 2 jobs failed" in run("run", "jobs.toml", status=1)
    assert rows("FROM 'a/'") == [(1,)]


def test_job_logs_times_and_levels_and_listens_to_nothing():
    Path("a.jsonl").write_text('{"id": 1}\n')
    with following("a.jsonl") as job:
        job.until(rows, [(1,)])
        own = {
            os.readlink(it) for it in Path(f"/proc/{job.process.pid}/fd").iterdir() if it.exists()
        }
        listening = [
            it.split()
            for name in ("tcp", "tcp6")
            for it in Path("/proc/net", name).read_text().splitlines()[1:]
        ]
        assert not own & {f"socket:[{it[9]}]" for it in listening}
        job.stop()
        assert re.fullmatch(r"(\d{4}-\d\d-\d\dT[\d:.]{12}Z info: .*\n)+", job.log)


def test_rejects_are_replayed_once_however_the_file_is_edited_or_copied():
    Path("in/day=1").mkdir(parents=True)
    Path("in/day=1/a.csv").write_text("id;amount\n1;10\n2;ten\n3;30;extra\n4;forty\n")
    select = lambda cast: [
        "--select",
        f"SELECT id, {cast}(amount AS INT) AS amount, day, _line AS line FROM source",
    ]
    ingest("in/", *select("CAST"), "--schema", "amount VARCHAR", "--rejects", "bad.jsonl")
    assert rows() == [(1, 10, 1, 2)] and len(rejects()) == 3
    replay = ["--from", "rejects", "--schema", "amount VARCHAR"]
    assert "bad.jsonl, line" in refused("bad.jsonl", *replay, *select("CAST"))
    text = Path("bad.jsonl").read_text()
    Path("bad.jsonl").write_text(text.replace("3;30;extra", "3;30").replace("ten", "20"))
    Path("copy.jsonl").write_text(text + text)
    for file in ("bad.jsonl", "bad.jsonl", "copy.jsonl"):
        ingest(file, *replay, *select("TRY_CAST"))
        assert rows() == [(1, 10, 1, 2), (2, 20, 1, 3), (3, 30, 1, 4), (4, None, 1, 5)]


def test_rejects_of_release_0_1_are_replayed():
    line = {
        "id": "00000000000000ab",
        "position": "a.jsonl, line 1",
        "reason": "no",
        "record": '{"id": 1}',
    }
    Path("bad.jsonl").write_text(json.dumps(line) + "\n")
    ingest("bad.jsonl", "--from", "rejects")
    assert rows() == [(1,)]


@pytest.mark.parametrize("kind", ["live", "parquet"])
def test_position_stays_small_and_old_files_are_still_known(kind):
    Path("in").mkdir()

    def add(numbers):
        for number in numbers:
            Path(f"in/{number}.jsonl").write_text(f'{{"id": {number}}}\n')

    def lands(count):
        ingest("in/", "--to", kind)
        assert rows("SELECT count(*), count(DISTINCT id) FROM 't/'") == [(count, count)]

    for first in range(1000, 4000, 1000):
        add(range(first, first + 1000))
        lands(first)
    own = [it for it in Path("t").rglob("*.json") if it.is_file()]
    assert own and max(it.stat().st_size for it in own) < 64_000
    # One comes late with an early name and time, one grows, one is renamed, one is linked, and many go.
    add([1])
    os.utime("in/1.jsonl", (0, 0))
    with open("in/1001.jsonl", "a") as file:
        file.write('{"id": 2}\n')
    os.rename("in/1002.jsonl", "in/moved.jsonl")
    os.link("in/1003.jsonl", "in/linked.jsonl")
    for number in range(2000, 2900):
        os.remove(f"in/{number}.jsonl")
    lands(3002)
    assert "No new rows" in ingest("in/")
    if kind == "live":
        run("vacuum", "t/", "--retain", "0s")
        lands(3002)
    for segment in Path("t/_lakehead_streams").glob("*/*"):
        segment.unlink()
    assert "lists files that have landed" in refused("in/")


def test_replay_needs_the_query_that_its_job_had():
    Path("a.jsonl").write_text('{"cents": 100}\n{"cents": 200\n')
    select = ["--select", "SELECT cents / 100 AS euros FROM source"]
    ingest("a.jsonl", "--rejects", "bad.jsonl", *select)
    Path("bad.jsonl").write_text(json.dumps(rejects()[0] | {"record": {"cents": 200}}) + "\n")
    assert "same --select" in refused("bad.jsonl", "--from", "rejects")
    ingest("bad.jsonl", "--from", "rejects", *select)
    assert rows() == [(1,), (2,)]


def test_folder_that_is_empty_for_a_while_lands_once():
    os.mkdir("in")
    for number in range(300):
        Path(f"in/{number}.jsonl").write_text(f'{{"id": {number}}}\n')
    ingest("in/")
    os.rename("in", "away")
    os.mkdir("in")
    ingest("in/")
    os.rename("away", "in")
    ingest("in/")
    assert rows("SELECT count(*) FROM 't/'") == [(300,)]
