"""Runs an engine in a process of its own, so that a crash or a hang is just another answer."""

import multiprocessing
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection

from differential.answers import Answer, Cause, Error
from differential.engines import Engine
from differential.generate.tables import Database

_SECONDS_TO_LOAD = 120


class Isolated:
    def __init__(self, start: Callable[[], Engine], timeout: float) -> None:
        self._start, self._timeout = start, timeout
        self._spawn()

    def load(self, database: Database) -> None:
        self._database = database
        self._pipe.send(database)
        if isinstance(reply := self._reply(_SECONDS_TO_LOAD), Error):
            raise RuntimeError(f"The tables could not be loaded: {reply.message}")  # noqa: TRY004

    def ask(self, sql: str, variant: str | None = None) -> Answer:
        self._pipe.send((sql, variant))
        answer = self._reply(self._timeout)
        if isinstance(answer, Error) and answer.cause is Cause.CRASH:
            self._process.kill()
            self._process.join()
            self._spawn()
            self.load(self._database)
        return answer

    def _spawn(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(self._start, theirs), daemon=True)
        self._process.start()
        theirs.close()

    def _reply(self, timeout: float) -> Answer:
        if not self._pipe.poll(timeout):
            return Error(Cause.CRASH, f"no answer in {timeout:g} seconds")
        try:
            answer: Answer = self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            return Error(Cause.CRASH, f"the process ended with status {self._process.exitcode}")
        return answer


def _serve(start: Callable[[], Engine], pipe: Connection) -> None:
    # Ctrl-C is the parent's to handle.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    engine = start()
    while True:
        try:
            request = pipe.recv()
        except (EOFError, ConnectionError):
            return
        if isinstance(request, Database):
            engine.load(request)
            pipe.send([])
        else:
            pipe.send(engine.ask(*request))
