"""Other people's readers. Each gives the rows under a folder as plain Python values, with their partition columns."""

import functools
import json
import os
import time
from collections.abc import Callable, Iterable
from datetime import UTC
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import duckdb
import fastavro
import polars
import pyarrow.dataset
from pyspark.sql import DataFrame, SparkSession, types

import lab
from orders import Row


def files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def query(sql: str, folder: Path) -> list[Row]:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    result = connection.execute(sql, [f"{folder}/**/*.*"])
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


def file_by_file(folder: Path, read: Callable[[Path], Iterable[Any]]) -> list[Row]:
    rows: list[Row] = []
    for path in files(folder):
        steps = (step.split("=") for step in path.relative_to(folder).parent.parts)
        columns = {name: unquote(value) for name, value in steps}
        rows.extend(row | columns for row in read(path))
    return rows


def by_duckdb(folder: Path) -> list[Row]:
    return query("FROM read_parquet(?, hive_partitioning = true, hive_types_autocast = false)", folder)


def by_pyarrow(folder: Path) -> list[Row]:
    with_uuids = pyarrow.dataset.ParquetFileFormat(arrow_extensions_enabled=True)
    table = pyarrow.dataset.dataset(folder, format=with_uuids, partitioning="hive").to_table()
    return list(table.to_pylist(maps_as_pydicts="strict"))


def by_fastavro(folder: Path) -> list[Row]:
    def read(path: Path) -> list[Any]:
        with path.open("rb") as file:
            return list(fastavro.reader(file))

    return file_by_file(folder, read)


def by_json(folder: Path) -> list[Row]:
    return file_by_file(
        folder, lambda path: (json.loads(line, parse_float=Decimal) for line in path.read_bytes().splitlines())
    )


def by_polars(folder: Path) -> list[Row]:
    def plain(value: Any, kind: Any) -> Any:
        """Polars gives a map as a list of keys and values."""
        match kind:
            case _ if value is None:
                return None
            case polars.List(
                inner=polars.Struct(fields=[polars.Field(name="key"), polars.Field(name="value") as field])
            ):
                return {entry["key"]: plain(entry["value"], field.dtype) for entry in value}
            case polars.List():
                return [plain(item, kind.inner) for item in value]
            case polars.Struct():
                return {field.name: plain(value[field.name], field.dtype) for field in kind.fields}
        return value

    def read(path: Path) -> list[Row]:
        frame = polars.read_parquet(path, glob=False, hive_partitioning=False)
        return [plain(row, polars.Struct(frame.schema)) for row in frame.to_dicts()]

    return file_by_file(folder, read)


def start_spark(jars: Path, more_settings: dict[str, Any]) -> SparkSession:
    os.environ |= {"TZ": "UTC", "SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost"}
    time.tzset()
    settings: dict[str, Any] = {
        "spark.driver.extraClassPath": f"{jars}/*",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    return SparkSession.builder.master("local[1]").config(map=settings | more_settings).getOrCreate()


@functools.cache
def spark() -> SparkSession:
    """With no setting that bears on how files are read, but for the types of folder names."""
    return start_spark(lab.jars("spark"), {"spark.sql.sources.partitionColumnTypeInference.enabled": "false"})


def collect(frame: DataFrame) -> list[Row]:
    def plain(value: Any, kind: types.DataType) -> Any:
        match kind:
            case _ if value is None:
                return None
            case types.StructType():
                return {field.name: plain(value[field.name], field.dataType) for field in kind.fields}
            case types.ArrayType():
                return [plain(item, kind.elementType) for item in value]
            case types.MapType():
                return {key: plain(inner, kind.valueType) for key, inner in value.items()}
            case types.TimestampType():
                return value.replace(tzinfo=UTC)
            case types.BinaryType():
                return bytes(value)
        return value

    return [plain(row, frame.schema) for row in frame.collect()]


def by_spark(folder: Path) -> list[Row]:
    suffixes = files(folder)[0].suffixes
    source = next((name for name in ("parquet", "avro", "json") if f".{name}" in suffixes), "text")
    return collect(spark().read.format(source).load(str(folder)))
