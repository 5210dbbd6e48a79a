"""The columns that a table may have, and the values that they hold.

There are few ordinary values, so that rows repeat, joins match, and filters keep some rows.
"""

from dataclasses import dataclass, field, replace
from datetime import date, datetime
from decimal import Decimal
from math import inf, nan
from typing import Any

import pyarrow as pa

from differential.dialect import Adaptation
from differential.tree import Form, Phrase, Type, fragment, series


@dataclass(frozen=True)
class Column:
    name: str
    type: Type
    sql: str
    arrow: pa.DataType
    ordinary: list[Any] = field(compare=False)
    extreme: list[Any] = field(compare=False, default_factory=list)

    def literal(self, value: Any) -> Phrase:
        """The value, with exactly this column's type in every engine."""
        if self.type is Type.STRUCT:
            if value is None:
                return NULL_STRUCT()
            return STRUCT_OF(INT.literal(value["n"]), TEXT.literal(value["w"]))
        if value is None:
            content = fragment("NULL")
        elif self.type is Type.LIST:
            content = LIST_OF(series(map(BIGINT.literal, value)))
        else:
            content = fragment(quoted(f"{value:f}" if isinstance(value, Decimal) else value))
        return Form(self.type, f"CAST({{0}} AS {self.sql})")(content)


def quoted(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def _integer(name: str, sql: str, arrow: pa.DataType) -> Column:
    limit = 2 ** (arrow.bit_width - 1)
    extreme = [limit - 1, -limit, limit - 2, limit // 2 + 1]
    return Column(name, Type.INTEGER, sql, arrow, [-7, -1, 0, 1, 2, 3, 4, 5, 10, 100], extreme)


def _decimal(name: str, digits: int, scale: int, ordinary: str) -> Column:
    largest = "9" * (digits - scale) + "." + "9" * scale
    extreme = [Decimal(text) for text in (largest, f"-{largest}", f"1e-{scale}")]
    sql, arrow = f"DECIMAL({digits}, {scale})", pa.decimal128(digits, scale)
    return Column(name, Type.DECIMAL, sql, arrow, list(map(Decimal, ordinary.split())), extreme)


def _times(*texts: str, offset: str = "") -> list[datetime]:
    return [datetime.fromisoformat(text + offset) for text in texts]


_NESTED = "Lists and structs"
_STRUCT_SQL = "STRUCT<n INT, w VARCHAR>"
LIST_OF = Form(Type.LIST, "[{0}]", adaptation=Adaptation(_NESTED, postgres="ARRAY[{0}]"))
STRUCT_OF = Form(
    Type.STRUCT,
    "{{'n': {0}, 'w': {1}}}",
    adaptation=Adaptation(_NESTED, postgres="CAST(ROW({0}, {1}) AS pair)"),
)
NULL_STRUCT = Form(
    Type.STRUCT,
    f"CAST(NULL AS {_STRUCT_SQL})",
    adaptation=Adaptation(_NESTED, "CAST(NULL AS STRUCT(n INT, w VARCHAR))", "CAST(NULL AS pair)"),
)

_FLOATS = [-2.5, -1.0, 0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 100.25]
_ODD_FLOATS = [nan, inf, -inf, -0.0, 0.1]
_TIMES = (
    *("2024-02-29 12:00:00", "2025-12-31 23:59:59", "2026-01-01 00:00:00"),
    *("2026-01-02 06:30:15.250000", "2026-01-31 20:00:00", "2026-07-01 02:00:00"),
)
_FAR_TIMES = ("9999-12-30 23:59:59.999999", "1969-12-31 23:59:59.500000", "1900-01-01 00:00:00")
# New York and Berlin skip or repeat these hours, read as local times or as UTC.
_CLOCK_CHANGES = (
    *("2026-03-08 02:30:00", "2026-03-08 07:00:00", "2026-11-01 01:30:00", "2026-11-01 05:30:00"),
    *("2026-11-01 06:30:00", "2026-03-29 02:30:00", "2026-10-25 00:30:00", "2026-10-25 02:30:00"),
)

BOOLEAN = Column("flag", Type.BOOLEAN, "BOOLEAN", pa.bool_(), [False, True])
SMALLINT = _integer("i2", "SMALLINT", pa.int16())
INT = _integer("i4", "INT", pa.int32())
BIGINT = _integer("i8", "BIGINT", pa.int64())
REAL = Column("f4", Type.REAL, "REAL", pa.float32(), _FLOATS, [*_ODD_FLOATS, 2.0**127])
DOUBLE = Column(
    "f8", Type.DOUBLE, "DOUBLE PRECISION", pa.float64(), _FLOATS, [*_ODD_FLOATS, 1e308, 2.0**53]
)
PRICE = _decimal("price", 9, 2, "-2.50 0.00 0.10 0.30 1.00 1.25 1.26 1.30 2.50 99.99")
RATE = _decimal("rate", 24, 6, "-0.5 0 0.000125 0.1 1 1.255 2.5 3 1234.567891")
TEXT = Column(
    "word",
    Type.TEXT,
    "VARCHAR",
    pa.string(),
    ["", "a", "A", "ab", "abc", "b", "Ba", "a b", " a ", "a,b,c", "été"],
    ["Straße", "ÉTÉ", "日本語", "😀a", "e\u0301", "50%", "a_b", "it's", "a\\b", "NULL", "ab" * 40],
)
NUMERAL = Column("code", Type.NUMERAL, "VARCHAR", pa.string(), ["0", "1", "07", "7", "10", "-1"])
DATE = Column(
    "born",
    Type.DATE,
    "DATE",
    pa.date32(),
    [time.date() for time in _times(*_TIMES)],
    [date(9999, 12, 31), date(1969, 12, 31), date(1600, 2, 29), date(2026, 3, 8)],
)
TIMESTAMP = Column(
    "ts",
    Type.TIMESTAMP,
    "TIMESTAMP",
    pa.timestamp("us"),
    _times(*_TIMES),
    _times(*_FAR_TIMES, *_CLOCK_CHANGES),
)
TIMESTAMPTZ = Column(
    "tz",
    Type.TIMESTAMPTZ,
    "TIMESTAMPTZ",
    pa.timestamp("us", "UTC"),
    _times(*_TIMES, offset="+00:00"),
    _times(*_FAR_TIMES, *_CLOCK_CHANGES, offset="+00:00"),
)
LIST = Column(
    "items", Type.LIST, "BIGINT[]", pa.list_(pa.int64()), [[], [1], [1, 2, 3], [2, None, 2], [None]]
)
STRUCT = Column(
    "info",
    Type.STRUCT,
    _STRUCT_SQL,
    pa.struct([("n", pa.int32()), ("w", pa.string())]),
    [{"n": n, "w": w} for n, w in [(1, "a"), (2, "b"), (3, None), (None, ""), (None, None)]],
)

# A name has one type in all tables, so that USING can join on it.
ID = replace(INT, name="id")
LINK = replace(INT, name="k", ordinary=[0, 1, 2, 3], extreme=[])
DATA = [
    *(BOOLEAN, SMALLINT, INT, BIGINT, REAL, DOUBLE, PRICE, RATE, TEXT, replace(TEXT, name="note")),
    *(NUMERAL, DATE, TIMESTAMP, TIMESTAMPTZ, LIST, STRUCT),
]
PARTITION_COLUMNS = [
    replace(INT, name="bucket", ordinary=[-1, 1, 2, 10]),
    # Neither a folder's name nor a live table's partition can hold empty text.
    replace(TEXT, name="region", ordinary=["a", "ab", "b", "a b", "été"], extreme=["50%", "a/b"]),
    replace(DATE, name="dt"),
    replace(BOOLEAN, name="done"),
]
