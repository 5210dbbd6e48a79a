"""SQL over partitioned tables that touches only the partitions it needs.

>>> import lakehead
>>> lakehead.sql("SELECT $1 * 7 AS answer", [6]).to_rows()
[(42,)]

`sql`, `register`, `table` and `create` use one shared `Session`.
"""

from lakehead import spark
from lakehead._native import engine as _module
from lakehead._result import Result
from lakehead._session import Session
from lakehead._table import Table
from lakehead.errors import (
    ConflictError,
    DamagedError,
    Error,
    InvalidError,
    LakeheadWarning,
    NotFoundError,
    StorageError,
    UnsupportedError,
)

__all__ = [
    "ConflictError",
    "DamagedError",
    "Error",
    "InvalidError",
    "LakeheadWarning",
    "NotFoundError",
    "Result",
    "Session",
    "StorageError",
    "Table",
    "UnsupportedError",
    "create",
    "register",
    "spark",
    "sql",
    "table",
    "unregister",
]
__version__ = _module.VERSION

_shared = Session()
sql = _shared.sql
register = _shared.register
unregister = _shared.unregister
table = _shared.table
create = _shared.create
