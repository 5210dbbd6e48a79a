"""Each page's examples run in their order, on a small lake, MinIO, PostgreSQL, and mocks of Kafka, its registry and a REST catalog."""

import configparser
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from datetime import datetime, timezone
from pathlib import Path

import pytest
from confluent_kafka import Producer
from conftest import COMMAND
from jobs import running
from manual import PAGES, ROOT, examples, exchanges, shows
from mocks import Rest, serving
from servers import LOOPBACK, SECRET, free_ports, postgres_server
from topics import Registry, record

# These build Lakehead. The scripts that run them hold the very words.
BUILDS = ("scripts/", "pip install", "cargo ")
SCRIPTS = (".ci/run", "scripts/try-install")


@pytest.fixture
def lake(folder, session, s3, topics, monkeypatch):
    """Gives what the examples' addresses stand for."""
    session.sql("""
        COPY (SELECT 'AA' AS carrier, 'LAX' AS dest, value AS arr_delay, value % 12 + 1 AS month,
            'JFK' AS origin FROM range(48)) TO 'flights/' PARTITIONED BY (month, origin)""")
    (folder / "fares.csv").write_text("carrier,fare\nAA,120\nUA,95\n")
    options = s3[0]
    for name in ("access_key_id", "secret_access_key", "region"):
        monkeypatch.setenv(f"AWS_{name.upper()}", options[f"s3.{name}"])
    monkeypatch.setenv("AWS_ENDPOINT_URL", options["s3.endpoint"])
    monkeypatch.setenv("PATH", f"{Path(COMMAND).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("LAKEHEAD_CATALOG_LAKE_CREDENTIAL", Rest.CREDENTIAL)
    with serving(Rest(f"file://{folder}/warehouse")) as rest:
        yield topics | {
            "/data/": f"{folder}/",
            "https://catalog.example.com/api": rest.url,
            "127.0.0.1:9464": f"{LOOPBACK}:{free_ports(1)[0]}",
        }


@pytest.fixture
def topics():
    """`clicks` is JSON, `payments` is Avro, and `shop.users` is Debezium's."""
    producer = Producer({"test.mock.num.brokers": 1, "log_level": 3})
    now = datetime.now(timezone.utc).isoformat()
    for kind in ("view", "view", "error"):
        producer.produce("clicks", json.dumps({"ts": now, "kind": kind}), partition=0)
    for operation, number, name in [("c", 1, "Ann"), ("c", 2, "Bo"), ("u", 1, "Ann Lee")]:
        change = {"op": operation, "before": None, "after": {"id": number, "name": name}}
        producer.produce("shop.users", json.dumps(change), json.dumps({"id": number}), partition=0)
    with serving(Registry()) as registry:
        encode = registry.avro(record("Payment", id="long", cents="int"))
        for number in (1, 2):
            producer.produce("payments", encode({"id": number, "cents": number * 250}), partition=0)
        producer.flush()
        [broker] = producer.list_topics("clicks").brokers.values()
        yield {"broker:9092": f"{broker.host}:{broker.port}", "https://registry:8081": registry.url}


@pytest.fixture
def shop(monkeypatch):
    """A database with the table `orders`, on a server of its own, since slots are a whole server's."""
    with postgres_server() as server:
        with server.connect() as admin:
            admin.execute("CREATE DATABASE shop")
        with server.connect("shop") as database:
            database.execute("""
                CREATE TABLE orders (id bigint PRIMARY KEY, status text, total numeric(8, 2));
                INSERT INTO orders VALUES (1, 'new', 19.90), (2, 'new', 5), (3, 'paid', 42.50)""")
        for name in ("PGPASSWORD", "SHOP_PASSWORD"):
            monkeypatch.setenv(name, SECRET)
        monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{server.programs}")
        yield {"me@db/": f"admin@{LOOPBACK}:{server.port}/"}


@pytest.mark.parametrize("page", [it for it in PAGES if examples(it) and it != "docs/spark.md"])
def test_examples_run(page, lake, request):
    if any("me@db/" in text for _, text in examples(page)):
        lake |= request.getfixturevalue("shop")
    with ExitStack() as services:
        for language, text in examples(page):
            for shown, real in lake.items():
                text = text.replace(shown, real)
            if language == "sh" and text.startswith("lakehead run"):
                serve(text, services)
            else:
                RUNNERS[language](text)


def shell(text):
    if text.startswith(BUILDS):
        scripts = "".join((ROOT / it).read_text() for it in SCRIPTS)
        assert all(it.split("#")[0].strip() in scripts for it in text.splitlines())
    elif "--follow" in text:
        follow(text)
    else:
        subprocess.run(["bash", "-ec", text], check=True)


def follow(text):
    """Runs a command until an error click has reached its output, or its table has changed, and then stops it."""
    _, command, *arguments = shlex.split(text)
    before = command == "ingest" and rows_of(arguments[1])
    with subprocess.Popen(["bash", "-c", f"exec {text}"], stdout=subprocess.PIPE) as process:
        try:
            if command == "tail":
                assert any(b"error" in line for line in process.stdout)
            else:
                wait_until(lambda: process.poll() is not None or rows_of(arguments[1]) != before)
            assert process.poll() is None
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()
    assert process.returncode == 0


def rows_of(table):
    query = [COMMAND, "sql", "--format", "jsonl", f"FROM '{table}'"]
    return sorted(subprocess.run(query, capture_output=True, check=False).stdout.splitlines())


def wait_until(is_done):
    deadline = time.monotonic() + 60
    while not is_done():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def serve(text, services):
    """Runs a file of jobs until the page ends."""
    job = services.enter_context(running(*shlex.split(text)[1:]))
    job.says("Serving")
    services.callback(job.stop)


def console(text):
    for command, shown in exchanges(text):
        # A service takes a moment to get where the page shows it.
        deadline = time.monotonic() + (60 if command.startswith("curl") else 0)
        while not shows(shown, (done := execute(command)).stdout):
            assert time.monotonic() < deadline, f"$ {command}{done.stdout}\nis shown as\n{shown}"
            time.sleep(0.2)
        assert (done.returncode != 0) == ("error: " in shown), command


def execute(command):
    return subprocess.run(
        ["bash", "-ec", command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
        check=False,
    )


def file_of_jobs(text):
    """Later examples find it as `jobs.toml`."""
    Path("jobs.toml").write_text(text)
    subprocess.run([COMMAND, "run", "--check", "jobs.toml"], check=True)


def rust(text):
    """It stands in a test or an example, which cargo builds."""

    def squeezed(code):
        return re.sub(r"\s+|//\s.*", "", code)

    sources = [*ROOT.glob("crates/lakehead/**/*.rs"), *ROOT.glob("examples/**/*.rs")]
    assert any(squeezed(text) in squeezed(it.read_text()) for it in sources), text


RUNNERS = {
    "sh": shell,
    "console": console,
    "toml": file_of_jobs,
    "ini": lambda text: configparser.ConfigParser().read_string(text),
    "sql": lambda text: subprocess.run([COMMAND, "sql", text], check=True),
    "python": lambda text: subprocess.run([sys.executable, "-c", text], check=True),
    "rust": rust,
    "json": json.loads,
    # A layout, or the form of a command.
    "text": len,
}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text())
    for path, anchor in links:
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {
                re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings
            }


def test_contents_list_every_page():
    links = re.findall(r"\]\(([^)#]+)", (ROOT / "docs/README.md").read_text())
    listed = {(ROOT / "docs" / link).resolve() for link in links}
    assert {page for page in PAGES if (ROOT / page).resolve() not in listed} == {
        "README.md",
        "docs/README.md",
    }


def test_reference_has_every_option():
    refusal = execute(f"{COMMAND} sql 'SELECT 1' --option unknown=1").stdout
    known = re.findall(r"[\w.]+", refusal.split("These are known:")[1].strip().removesuffix("."))
    reference = (ROOT / "docs/reference/options.md").read_text()
    spelled = [f"`{name}NAME" if name.endswith(".") else f"`{name}`" for name in known]
    assert len(known) > 40 and [name for name in spelled if name not in reference] == []


def test_generated_pages_are_current(folder):
    subprocess.run(
        [sys.executable, ROOT / "scripts/reference", COMMAND, "--to", folder], check=True
    )
    for name in ("commands.md", "functions.md"):
        stored = (ROOT / "docs/reference" / name).read_text()
        assert stored == (folder / name).read_text(), f"Run: scripts/reference {COMMAND}"


@pytest.mark.parametrize(
    ("shown", "is_same"),
    [
        ("a 1\nb 2\nc 3", True),
        ("a …\n…", True),
        ("a 1\nb 9\nc 3", False),
        ("a …\nc 3", False),
        ("", False),
    ],
)
def test_shown_output_differs_only_where_it_says_so(shown, is_same):
    assert shows(shown, "a 1\nb 2\nc 3\n") == is_same


def test_examples_in_the_help_run(lake, folder):
    (folder / "app.log").write_text('{"kind": "error", "id": 1}\n')
    shell(subprocess.check_output([COMMAND, "--help"], text=True).split("Examples:")[1])
