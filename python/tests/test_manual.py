"""Each page's examples run in their order, on a small lake, MinIO, and mocks of Kafka and a REST catalog."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from datetime import datetime, timezone
from pathlib import Path

import pytest
from confluent_kafka import Producer
from conftest import COMMAND
from manual import PAGES, ROOT, examples
from mocks import Rest, serving

import lakehead

# These build Lakehead. The scripts that run them hold the very words.
BUILDS = ("scripts/", "pip install", "cargo ")
SCRIPTS = (".ci/run", "scripts/try-install")


@pytest.fixture
def lake(folder, session, s3, monkeypatch):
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
    producer = Producer({"test.mock.num.brokers": 1, "log_level": 3})
    click = {"ts": datetime.now(timezone.utc).isoformat(), "kind": "error"}
    producer.produce("clicks", json.dumps(click))
    producer.flush()
    [broker] = producer.list_topics("clicks").brokers.values()
    monkeypatch.setenv("LAKEHEAD_CATALOG_LAKE_CREDENTIAL", Rest.CREDENTIAL)
    with serving(Rest(f"file://{folder}/warehouse")) as rest:
        yield {
            "broker:9092": f"{broker.host}:{broker.port}",
            "/data/": f"{folder}/",
            "https://catalog.example.com/api": rest.url,
        }


@pytest.mark.parametrize("page", [it for it in PAGES if examples(it) and it != "docs/spark.md"])
def test_examples_run(page, lake):
    for language, text in examples(page):
        for shown, real in lake.items():
            text = text.replace(shown, real)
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
    """Runs a command until a click has reached its table or its output, and then stops it."""
    with subprocess.Popen(["bash", "-c", f"exec {text}"], stdout=subprocess.PIPE) as process:
        if text.startswith("lakehead tail"):
            assert any(b"error" in line for line in process.stdout)
        while not has_clicks():
            assert process.poll() is None
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == 0


def has_clicks():
    try:
        return bool(lakehead.sql("SELECT kind FROM 'events/'").to_rows())
    except lakehead.Error:
        return False


def rust(text):
    """It stands in a test or an example, which cargo builds."""

    def squeezed(code):
        return re.sub(r"\s+|//\s.*", "", code)

    sources = [*ROOT.glob("crates/lakehead/**/*.rs"), *ROOT.glob("examples/**/*.rs")]
    assert any(squeezed(text) in squeezed(it.read_text()) for it in sources), text


RUNNERS = {
    "sh": shell,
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


def test_examples_in_the_help_run(lake, folder):
    (folder / "app.log").write_text('{"kind": "error", "id": 1}\n')
    shell(subprocess.check_output([COMMAND, "--help"], text=True).split("Examples:")[1])
