"""check.py CASE FOLDER...: reads what sinks made of a case with other people's readers. Fails on a difference.

A folder whose name starts with Portable has those types, and Spark reads its Parquet too.
"""

import base64
import json
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

import pyarrow.parquet

import orders
import readers
from orders import Branch, JsonText, Nanoseconds
from readers import query

OUTPUTS = {".parquet": "Parquet", ".avro": "Avro", ".json": "Json"}
READERS = {
    "Parquet": [readers.by_pyarrow, readers.by_duckdb, readers.by_polars],
    "Avro": [readers.by_fastavro],
    "Json": [readers.by_json],
}


def portable(value: Any) -> Any:
    """The expected value with `types: Portable`."""
    match value:
        case UUID():
            return str(value)
        case time():
            return value.isoformat("microseconds" if value.microsecond % 1000 else "milliseconds")
        case Nanoseconds():
            return value.value
        case dict():
            return {name: portable(inner) for name, inner in value.items()}
    return value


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
        case UUID() if place.startswith("by_polars"):
            assert expected.bytes == actual, place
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
    output = OUTPUTS[readers.files(folder)[0].suffix]
    is_portable = folder.name.startswith("Portable") and output != "Json"
    expected = [portable(row) for row in expected] if is_portable else expected
    for reader in READERS[output] + [readers.by_spark] * (is_portable and output == "Parquet"):
        compare(
            expected, sorted(reader(folder), key=lambda row: row["n"]), output, f"{reader.__name__} in {folder.name}"
        )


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


def check_after_a_map(folder: Path) -> None:
    assert readers.by_json(folder) == [{"amount": "5", "partition": "0"}]


def check_unchanged(folder: Path) -> None:
    """Two objects of the same records have the same columns and values."""
    first, second = readers.files(folder)
    if first.suffix == ".parquet":
        files = [pyarrow.parquet.ParquetFile(path) for path in (first, second)]
        assert files[0].schema.equals(files[1].schema) and files[0].read().equals(files[1].read())
    else:
        assert first.read_bytes() == second.read_bytes()


CHECKS = {
    "alternating": check_alternating,
    "changes": check_changes,
    "after-a-map": check_after_a_map,
    "unchanged": check_unchanged,
}

if __name__ == "__main__":
    case, *folders = sys.argv[1:]
    assert folders
    for folder in map(Path, folders):
        special = CHECKS.get(case)
        special(folder) if special else check_orders(case, folder)
