"""Threads, forks, signals and the command."""

import fcntl
import multiprocessing
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from conftest import COMMAND

import lakehead

ENDLESS = f"SELECT sum(value % 7) FROM range({2**62})"


@pytest.fixture(autouse=True)
def hears_ctrl_c():
    """A job that a shell put in the background starts with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def append_some(table, worker):
    for number in range(20):
        table.append([{"id": worker * 100 + number}])
    return lakehead.sql("SELECT count(*) FROM 't/' WHERE id / 100 = ?", [worker]).to_rows()


def test_threads_share_a_table_and_a_session():
    table = lakehead.create("t/", "id BIGINT")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(append_some, [table] * 4, range(4))) == [[(20,)]] * 4


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_uses_what_its_parent_opened(session):
    table = lakehead.create("t/", "id BIGINT")
    session.register("one", pa.table({"n": [1]}))
    append_some(table, 0)
    unread = session.sql("SELECT value FROM range(100000) WHERE value % 2 = 0")

    def child(worker):
        assert append_some(table, worker) == [(20,)]
        assert session.sql("FROM one").to_rows() == [(1,)]
        assert len(unread.to_rows()) == 50_000
        table.close()

    children = [
        multiprocessing.get_context("fork").Process(target=child, args=[it]) for it in (1, 2)
    ]
    for it in children:
        it.start()
    append_some(table, 3)
    for it in children:
        it.join()
    assert [it.exitcode for it in children] == [0, 0]
    assert lakehead.sql("SELECT count(*), count(DISTINCT id) FROM 't/'").to_rows() == [(80, 80)]


def test_a_table_can_be_sent_to_a_new_process():
    table = lakehead.create("t/", "id BIGINT")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(table.append, [[{"id": 1}]])
    assert lakehead.sql("FROM 't/'").to_rows() == [(1,)]


def test_another_thread_runs_during_a_query_and_its_ctrl_c_cancels_that():
    # With the GIL held, the timer would never fire.
    main = threading.get_ident()
    threading.Timer(0.5, signal.pthread_kill, [main, signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        lakehead.sql(ENDLESS).to_rows()
    assert lakehead.sql("SELECT 1").to_rows() == [(1,)]


def test_ctrl_c_cancels_an_append_that_waits_for_another_writer():
    table = lakehead.create("t/", "id BIGINT")
    table.append([{"id": 1}])
    with open("t/_lakehead/log/append.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        threading.Timer(0.5, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            table.append([{"id": 2}])
    table.append([{"id": 3}])
    assert lakehead.sql("FROM 't/' ORDER BY id").to_rows() == [(1,), (3,)]


def test_python_exits_with_work_under_way():
    program = f"""
import threading, lakehead
table = lakehead.create("t/", "id BIGINT")
table.append([{{"id": 1}}])
unread = lakehead.sql("FROM range({2**62}) WHERE value % 2 = 0")
threading.Thread(target=lakehead.sql, args=["{ENDLESS}"], daemon=True).start()
threading.Event().wait(0.3)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (0, b"")


def test_the_wheel_has_the_command(command):
    assert command("SELECT 'é' AS a") == [{"a": "é"}]
    version = subprocess.run([COMMAND, "--version"], capture_output=True, text=True, check=True)
    assert version.stdout == f"lakehead {lakehead.__version__}\n"
    failed = subprocess.run([COMMAND, "sql", "FROM 'x/'"], capture_output=True, check=False)
    assert failed.returncode == 1 and failed.stderr.startswith(b"error: ")


def test_ctrl_c_ends_the_command():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([COMMAND, "sql", f"SELECT 1; {ENDLESS}"], **pipes) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read()) == (130, b"Cancelled.\n")


def test_forked_children_never_share_a_name(folder):
    lakehead.create("t/", "id BIGINT").close()

    def land(id):
        with lakehead.table("t/") as table:
            table.append([{"id": id}])

    for id in range(3):
        child = multiprocessing.get_context("fork").Process(target=land, args=[id])
        child.start()
        child.join()
    assert lakehead.sql("SELECT id FROM 't/' ORDER BY id").to_rows() == [(0,), (1,), (2,)]
    assert len({file.name.split("-")[3] for file in folder.glob("t/*.parquet")}) == 3
