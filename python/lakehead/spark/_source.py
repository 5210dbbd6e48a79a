"""The data source. Spark makes one for each `load` or `save`, and pickles it between processes."""

from pyspark.sql.datasource import DataSource
from pyspark.sql.types import StructType

from lakehead.spark._read import Reader
from lakehead.spark._request import OF_WRITES, VERSIONS, Request
from lakehead.spark._stream import StreamReader
from lakehead.spark._types import spark_schema
from lakehead.spark._write import StreamWriter, Writer


class Source(DataSource):
    # The schema that `schema` found. It is `None` where the user gave one.
    _fixed: bytes | None = None

    @classmethod
    def name(cls) -> str:
        return "lakehead"

    def schema(self) -> StructType:
        request = Request(self.options)
        fixed, metadata = request.infer()
        self._fixed = fixed.to_bytes()
        return spark_schema(fixed, metadata, request.names("columns"))

    def reader(self, schema: StructType) -> Reader:
        request = Request(self.options, "where", "columns", "tasks", *VERSIONS)
        return Reader(request, self._fixed, schema)

    def streamReader(self, schema: StructType) -> StreamReader:
        request = Request(self.options, "where", "columns", "tasks", "start")
        return StreamReader(request, self._fixed, schema)

    def writer(self, schema: StructType, overwrite: bool) -> Writer:
        request = Request(self.options, *OF_WRITES)
        return Writer(request, schema, overwrite, "parquet")

    def streamWriter(self, schema: StructType, overwrite: bool) -> StreamWriter:
        return StreamWriter(Request(self.options, "partition_by"), schema, overwrite, "live")
