"""The same orders in each format, as the Python values that must come back from the bucket."""

import base64
import json
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

SCHEMAS = Path(__file__).parent / "schemas"
COUNT = 60

Row = dict[str, Any]


@dataclass
class Branch:
    """One of several types in a union, which Parquet holds as a group with a field for each."""

    name: str
    value: Any


@dataclass
class JsonText:
    """A value that these outputs hold as its JSON text."""

    value: Any
    outputs: tuple[str, ...] = ("Avro", "Parquet")


@dataclass
class Nanoseconds:
    """A timestamp of a type that fastavro gives as a plain number."""

    value: datetime


def plain(value: Any) -> Any:
    """The value without the marks above."""
    match value:
        case Branch() | JsonText() | Nanoseconds():
            return plain(value.value)
        case dict():
            return {name: plain(inner) for name, inner in value.items()}
        case list():
            return [plain(inner) for inner in value]
    return value


def order(n: int) -> Row:
    def pick(*choices: Any) -> Any:
        return choices[n % len(choices)]

    return {
        "n": n,
        "region": pick("north", "a/b=c", "Åse"),
        "at": datetime(2024, 2, 28, 23, 59, 59, 999000, UTC) + timedelta(hours=n),
        "note": pick(None, "", 'a "note"\n🚀', "n/a"),
        "big": pick(2**63 - 1, -(2**63), 2**53 + 1, 0, -1),
        "paid": pick(True, False),
        "score": pick(0.1, -1.7976931348623157e308, 5e-324, 3.0),
        "due": pick(date(1969, 12, 31), None, date(9999, 12, 31), date(2024, 2, 29)),
        "state": pick("NEW", "PAID"),
        "address": pick({"city": "Oslo", "lines": ["a", ""]}, None, {"city": "", "lines": []}),
        "weight": pick(0.5, -16777216.0),
        "blob": pick(b"", b"\x00\xff\n"),
        "price": pick(Decimal("123.45"), Decimal("-999.99"), Decimal("0.00"), Decimal("1.28")),
        "id": UUID(int=n * 0x0123456789ABCDEF0123456789ABCDE + 1),
        "counts": pick({}, {"a": [1, 2], "b": []}),
        "either": pick(None, Branch("long", 2**53 + 1), Branch("string", "7")),
        "free": JsonText(pick({}, {"a": [True, None, {"b": "c"}]})),
    }


def only(row: Row, *left_out: str) -> Row:
    return {name: value for name, value in row.items() if name not in left_out}


def avro(n: int) -> Row:
    leaf = {"label": "leaf", "children": []}
    return only(order(n), "free") | {
        "digest": bytes([n, 0, 255]),
        "total": Decimal(("-" if n % 2 else "") + "9" * 29 + ".000000001"),
        "opens": time(23, 59, 59, 999000),
        "closes": time(0, 0, n % 60, 1),
        "seen": datetime(1969, 12, 31, 23, 59, 59, 999999, UTC),
        "local": datetime(2024, 3, 31, 2, 30, 0, 5000),
        "nothing": None,
        "tree": {"label": "root", "children": [JsonText({"label": "x", "children": [leaf]}, ("Parquet",))] * (n % 3)},
    }


def protobuf(n: int) -> Row:
    row = only(order(n), "id", "counts", "either")
    return row | {
        "at": Nanoseconds(row["at"]),
        "unsigned": Decimal(2**64 - 1 - n),
        "narrow": 2**32 - 1,
        "took": n * 1_500_000_001,
        "wrapped": [None, 0, -5][n % 3],
        "names": {"-1": "minus", "0": ""} if n % 2 else {},
        "numbers": [-1, 0, 300][: n % 4],
        "email": "" if n % 3 == 0 else None,
        "phone": 0 if n % 3 == 1 else None,
    }


def json_schema(n: int) -> Row:
    row = only(order(n), "weight", "blob", "price")
    return row | {"at": Nanoseconds(row["at"])}


def columns(n: int) -> Row:
    return only(order(n), "either")


def as_json(row: Row) -> Row:
    """With text for what JSON has no type for."""

    def spell(value: Any) -> str:
        if isinstance(value, bytes):
            return base64.b64encode(value).decode()
        return value.isoformat() if isinstance(value, date) else str(value)

    return dict(json.loads(json.dumps(plain(row), default=spell)))


ROWS = {"Avro": avro, "Protobuf": protobuf, "JsonSchema": json_schema, "Json": columns}
