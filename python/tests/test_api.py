"""The public Python API is the one that `api/` records, so that a change to it shows in review."""

import inspect
import os
from pathlib import Path

import lakehead

RECORD = Path(__file__).parents[2] / "api" / "python.txt"
PROTOCOLS = {"__init__", "__enter__", "__exit__", "__iter__", "__len__", "__arrow_c_stream__"}
PRIVATE = {"lakehead.Result.__init__", "lakehead.Table.__init__"}


def outline(name, thing):
    if inspect.ismodule(thing):
        for member in sorted(thing.__all__):
            yield from outline(f"{name}.{member}", getattr(thing, member))
    elif inspect.isclass(thing):
        yield f"class {name}({', '.join(it.__name__ for it in thing.__bases__)})"
        for member, value in sorted(vars(thing).items()):
            if f"{name}.{member}" in PRIVATE:
                continue
            if member in PROTOCOLS or not member.startswith("_"):
                yield from outline(f"{name}.{member}", value)
    elif isinstance(thing, property):
        yield f"{name}: {inspect.signature(thing.fget).return_annotation}"
    else:
        yield f"{name}{inspect.signature(thing)}".replace("'", "")


def test_record_is_current():
    current = "".join(f"{line}\n" for line in outline("lakehead", lakehead))
    if "LAKEHEAD_RECORD_API" in os.environ:
        RECORD.write_text(current)
    assert current == RECORD.read_text(), "record it with LAKEHEAD_RECORD_API=1, if it only adds"
