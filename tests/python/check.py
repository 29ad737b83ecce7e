"""check.py CASE FOLDER...: reads what sinks made of a case with DuckDB, pyarrow and fastavro. Fails on a difference."""

import base64
import json
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from uuid import UUID

import duckdb
import fastavro
import pyarrow.dataset

import orders
from orders import Branch, JsonText, Nanoseconds, Row


def query(sql: str, folder: Path) -> list[Row]:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    result = connection.execute(sql, [f"{folder}/**/*.*"])
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


def read(folder: Path) -> dict[str, tuple[str, list[Row]]]:
    """The output's format and the rows, with their partition columns, by the name of each reader."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    if files[0].suffix == ".parquet":
        with_uuids = pyarrow.dataset.ParquetFileFormat(arrow_extensions_enabled=True)
        table = pyarrow.dataset.dataset(folder, format=with_uuids, partitioning="hive").to_table()
        by_duckdb = query("FROM read_parquet(?, hive_partitioning = true, hive_types_autocast = false)", folder)
        return {"pyarrow": ("Parquet", table.to_pylist(maps_as_pydicts="strict")), "DuckDB": ("Parquet", by_duckdb)}
    output = "Avro" if files[0].suffix == ".avro" else "Json"
    rows: list[Any] = []
    for path in files:
        columns = {
            name: unquote(value) for name, value in (step.split("=") for step in path.relative_to(folder).parent.parts)
        }
        with path.open("rb") as file:
            found: Any = (
                fastavro.reader(file) if output == "Avro" else (json.loads(line, parse_float=Decimal) for line in file)
            )
            rows.extend(row | columns for row in found)
    return {"fastavro" if output == "Avro" else "json": (output, rows)}


def from_json(expected: Any, actual: Any) -> Any:
    """Reads a JSON value as the type of the expected one."""
    match expected, actual:
        case datetime() | date() | time(), str():
            return type(expected).fromisoformat(actual)
        case UUID(), str():
            return UUID(actual)
        case bytes(), str():
            return base64.b64decode(actual, validate=True)
        case float() | Decimal(), Decimal() | int():
            return type(expected)(actual)
    return actual


def compare(expected: Any, actual: Any, output: str, place: str) -> None:
    match expected:
        case Branch(name, value) if output == "Parquet":
            compare({name: value}, {name: inner for name, inner in actual.items() if inner is not None}, output, place)
        case JsonText(value, outputs) if output in outputs:
            compare(value, json.loads(actual), "Json", place)
        case Nanoseconds(value) if isinstance(actual, int):
            assert (value - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1) * 1000 == actual, place
        case Branch() | JsonText() | Nanoseconds():
            compare(expected.value, actual, output, place)
        case dict():
            assert isinstance(actual, dict) and expected.keys() == actual.keys(), f"{place}: {actual!r}"
            for name in expected:
                compare(expected[name], actual[name], output, f"{place}.{name}")
        case list():
            for inner, found in zip(expected, actual, strict=True):
                compare(inner, found, output, f"{place}[]")
        case _:
            actual = from_json(expected, actual) if output == "Json" else actual
            assert type(actual) is type(expected) and actual == expected, f"{place}: {actual!r}, not {expected!r}"


def check_orders(case: str, folder: Path) -> None:
    expected = [orders.ROWS[case](n) for n in range(orders.COUNT)]
    expected = [row | {"area": row["region"], "dt": orders.plain(row["at"]).date().isoformat()} for row in expected]
    for reader, (output, rows) in read(folder).items():
        compare(expected, sorted(rows, key=lambda row: row["n"]), output, f"{reader} in {folder.name}")


def check_alternating(folder: Path) -> None:
    rows = query("SELECT n, state, why FROM read_parquet(?, union_by_name = true) ORDER BY n", folder)
    first, second = {"state": "NEW", "why": None}, {"state": "HELD"}
    assert rows == [{"n": n} | (first if n % 2 else second | {"why": f"because {n}"}) for n in range(1000)]


def check_changes(folder: Path) -> None:
    changes = "FROM read_parquet(?, union_by_name = true)"
    latest = f"{changes} QUALIFY row_number() OVER (PARTITION BY key.id ORDER BY kafka_offset DESC) = 1"
    table = query(f"SELECT unnest(value.after) FROM ({latest}) WHERE value IS NOT NULL ORDER BY key.id", folder)
    emails = {id: None if id == 1 else f"{id}@example.com" for id in (0, 1, 4, 5, 6, 7, 8)}
    assert table == [{"id": id, "email": email, "born": date(1970, 1, 1 + id)} for id, email in emails.items()], table

    rows = query(
        f"SELECT key.id, value.op, value.before.id AS old, kafka_timestamp, headers {changes} ORDER BY kafka_offset",
        folder,
    )
    assert [(row["id"], row["op"], row["old"]) for row in rows[-2:]] == [(9, "d", 9), (9, None, None)]
    headers = [{"key": "trace", "value": b"\xff"}, {"key": "trace", "value": None}]
    assert len(rows) == 18 and all(
        row["headers"] == headers and isinstance(row["kafka_timestamp"], datetime) for row in rows
    )


if __name__ == "__main__":
    case, *folders = sys.argv[1:]
    assert folders
    for folder in map(Path, folders):
        special = {"alternating": check_alternating, "changes": check_changes}.get(case)
        special(folder) if special else check_orders(case, folder)
