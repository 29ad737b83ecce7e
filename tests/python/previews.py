"""previews.py PLUGIN REGISTRY_URL: has Spark open each example's output, and all readers the rarer types."""

import base64
import gzip
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import json_format

import lab
import produce
import readers
from check import compare
from orders import JsonText, Row, only

Record = tuple[bytes | None, bytes | None]

NO_REGISTRY = "http://127.0.0.1:1"
AT = datetime(2026, 3, 15, 10, 37, 42, 123456, UTC)
LOCAL = AT.replace(tzinfo=None)
UUID = "00112233-4455-6677-8899-aabbccddeeff"
# Each type's name, its plain type, a value as Connect's JSON has it, and the value that must come back.
CONNECT_TYPES: list[tuple[str, str, Any, Any]] = [
    ("", "int8", -128, -128),
    ("", "int16", 32767, 32767),
    ("", "float", 0.5, 0.5),
    ("", "double", -0.0, -0.0),
    ("", "bytes", "AP8=", b"\x00\xff"),
    ("org.apache.kafka.connect.data.Date", "int32", 19797, date(2024, 3, 15)),
    ("org.apache.kafka.connect.data.Time", "int32", 86400000, "24:00:00.000"),
    ("org.apache.kafka.connect.data.Timestamp", "int64", 1773571062123, AT.replace(microsecond=123000)),
    ("io.debezium.time.Date", "int32", -2147472692, date(9999, 12, 31)),
    ("io.debezium.time.IsoDate", "string", "2024-03-15Z", date(2024, 3, 15)),
    ("io.debezium.time.Time", "int32", 1, "00:00:00.001"),
    ("io.debezium.time.MicroTime", "int64", -3020399000000, "-838:59:59.000000"),
    ("io.debezium.time.NanoTime", "int64", 1, "00:00:00.000000001"),
    ("io.debezium.time.ZonedTime", "string", "10:37:42Z", "10:37:42Z"),
    ("io.debezium.time.Timestamp", "int64", 9223372036825200000, datetime(9999, 12, 31, 23, 59, 59, 999000)),
    ("io.debezium.time.MicroTimestamp", "int64", 1773571062123456, LOCAL),
    ("io.debezium.time.NanoTimestamp", "int64", 1773571062123456789, LOCAL),
    ("io.debezium.time.IsoTimestamp", "string", "2026-03-15T10:37:42.123456Z", LOCAL),
    ("io.debezium.time.ZonedTimestamp", "string", "2026-03-15T11:37:42.1234567+01:00", AT),
    ("io.debezium.time.MicroDuration", "int64", 5, 5),
    ("io.debezium.time.Year", "int32", 2155, 2155),
    ("io.debezium.data.Uuid", "string", UUID, UUID),
]


def preview(plugin: str, registry_url: str, sink: Row, topic: str, records: Iterable[Record], folder: Path) -> Path:
    """Gives the folder of the topic's objects, under whatever name the sink gives it."""

    def text(part: bytes | None) -> str | None:
        return None if part is None else base64.b64encode(part).decode()

    folder.mkdir()
    known = {"topic": topic, "ts": int(AT.timestamp() * 1000), "payload": None}
    lines = (json.dumps(known | {"key_base64": text(key), "payload_base64": text(value)}) for key, value in records)
    (folder / "records").write_text("\n".join(lines))
    arguments: list[str | Path] = [
        "-f",
        "-",
        "--records",
        folder / "records",
        "--out",
        folder,
        "--registry",
        registry_url,
    ]
    subprocess.run([plugin, "preview", *arguments], input=json.dumps(sink), text=True, check=True)
    if "iceberg" in sink["spec"]:
        return folder.joinpath(*sink["spec"]["iceberg"]["table"].split("."), "data")
    (objects,) = (path for path in (folder / "topics").iterdir() if not path.name.startswith("_"))
    return objects


def unscaled(text: str, scale: int) -> Decimal:
    return Decimal(int.from_bytes(base64.b64decode(text), signed=True)).scaleb(-scale)


def debezium_events() -> list[Record]:
    """From Debezium 3.7 on PostgreSQL 15: a key, a tab and a value on each line."""
    lines = gzip.decompress((lab.CHECKOUT / "tests/cases/debezium-events.tsv.gz").read_bytes()).splitlines()
    return [(key, None if value == b"null" else value) for key, value in (line.split(b"\t") for line in lines)]


def records_for(spec: Row, topic: str, registry: SchemaRegistryClient) -> list[Record]:
    case, context = (
        spec.get("input", {}).get("value", {}).get("format", "Json"),
        SerializationContext(topic, MessageField.VALUE),
    )
    if case == "ConnectJson":
        return [record for record in debezium_events()[:20] if record[1]]
    if case in ("Json", "Bytes"):
        value = {
            "id": 1,
            "updated": AT.isoformat(),
            "created_at": 0,
            "items": [{"sku": "a", "price": 1.5}],
            "account": {"tenant": "a"},
        }
        return [(b"k", json.dumps(value | {"attributes": {}}).encode())]
    if spec["input"].get("key"):
        # Tombstones have a file of their own, and Spark takes its columns from any one file.
        return [record for record in produce.changes(registry, context) if record[1]]
    if spec["output"]["format"] == "Avro":
        # Spark's reader of Avro takes no recursive type, which the orders have.
        fields = [{"name": "at", "type": {"type": "long", "logicalType": "timestamp-nanos"}}]
        return [
            (
                None,
                AvroSerializer(registry, json.dumps({"type": "record", "name": "R", "fields": fields}))(
                    {"at": 1}, context
                ),
            )
        ]
    return list(produce.order_records(case, registry, context))


def check_examples(plugin: str, url: str, scratch: Path) -> None:
    examples = sorted((lab.CHECKOUT / "deploy/examples").glob("*.yaml"))
    assert examples
    for example in examples:
        sink = yaml.safe_load(example.read_text())
        spec = sink["spec"]
        topic = spec["kafka"].get("topics", ["events.a"])[0]
        records = records_for(spec, topic, SchemaRegistryClient({"url": url}))
        rows = readers.by_spark(preview(plugin, url, sink, topic, records, scratch / example.stem))
        assert len(rows) == len(records) and "_corrupt_record" not in rows[0], example.name


def read_back(plugin: str, input_format: str, url: str, records: list[Record], folder: Path) -> dict[str, list[Row]]:
    """The rows in Kafka's order, by the name of each reader."""
    rows: dict[str, list[Row]] = {}
    for output, all_readers in [
        ("Parquet", [readers.by_duckdb, readers.by_pyarrow, readers.by_polars, readers.by_spark]),
        ("Avro", [readers.by_fastavro, readers.by_spark]),
    ]:
        spec = {
            "kafka": {"bootstrapServers": ["kafka:9092"], "topics": ["t"]},
            "s3": {"bucket": "lake"},
            "input": {"value": {"format": input_format}, "schemaRegistry": {"url": url}},
            "output": {"format": output},
        }
        sink = {"apiVersion": "s3sink.io/v1alpha1", "kind": "S3Sink", "metadata": {"name": "t"}, "spec": spec}
        objects = preview(plugin, url, sink, "t", records, folder.with_suffix(f".{output}")) / "partition=0"
        assert len(readers.files(objects)) == 1
        for reader in all_readers:
            # DuckDB takes a column from the folder's own name.
            rows[f"{reader.__name__} in {output}"] = [only(row, "partition") for row in reader(objects)]
    return rows


def check_connect_types(plugin: str, scratch: Path) -> None:
    fields = [
        {"field": f"c{n}", "name": name or None, "type": plain} for n, (name, plain, *_) in enumerate(CONNECT_TYPES)
    ]
    payload, expected = ({f"c{n}": case[column] for n, case in enumerate(CONNECT_TYPES)} for column in (2, 3))
    value = json.dumps({"schema": {"type": "struct", "fields": fields}, "payload": payload}).encode()
    for reader, [row] in read_back(plugin, "ConnectJson", NO_REGISTRY, [(None, value)], scratch / "types").items():
        compare(expected, row, "Parquet", reader)


def check_rare_types(plugin: str, url: str, scratch: Path) -> None:
    """Those of Avro and Protobuf that the orders lack."""
    registry, context = SchemaRegistryClient({"url": url}), SerializationContext("t", MessageField.VALUE)
    amount = Decimal("12345678901234567.89")
    cases: list[tuple[Row, Any, Any]] = [
        ({"type": "long", "logicalType": "timestamp-nanos"}, 1773571062123456789, AT),
        ({"type": "long", "logicalType": "local-timestamp-nanos"}, 1773571062123456789, LOCAL),
        ({"type": "long", "logicalType": "local-timestamp-micros"}, LOCAL, LOCAL),
        (
            {"type": "fixed", "name": "Id", "size": 16, "logicalType": "uuid"},
            bytes.fromhex(UUID.replace("-", "")),
            UUID,
        ),
        (
            {"type": "bytes", "logicalType": "decimal", "precision": 64, "scale": 2},
            amount,
            amount,
        ),
        ({"type": "bytes", "logicalType": "decimal", "precision": 50, "scale": 0}, Decimal("9" * 50), "9" * 50),
    ]
    fields = [{"name": f"c{n}", "type": case[0]} for n, case in enumerate(cases)]
    sent, as_avro = ({f"c{n}": case[column] for n, case in enumerate(cases)} for column in (1, 2))
    avro = AvroSerializer(registry, json.dumps({"type": "record", "name": "Rare", "fields": fields}))(sent, context)

    rare = produce.message_type("Rare", "rare.proto")
    spelled = {
        "opens": {"hours": 24},
        "value": "a",
        "list": [True],
        "any": {},
        "count": 2**64 - 1,
        "small": -1,
        "large": 1,
    }
    protobuf = ProtobufSerializer(rare, registry)(json_format.ParseDict(spelled, rare()), context)
    as_protobuf = spelled | {
        "opens": "24:00:00.000000000",
        "value": JsonText("a"),
        "list": JsonText([True]),
        "empty": None,
    }
    as_protobuf |= {"any": {"type_url": "", "value": b""}, "count": Decimal(2**64 - 1), "large": Decimal(1)}

    for name, value, expected in [("Avro", avro, as_avro), ("Protobuf", protobuf, as_protobuf)]:
        for reader, [row] in read_back(plugin, name, url, [(None, value)], scratch / f"rare-{name}").items():
            compare(expected, row, "Parquet", reader)


def check_debezium_events(plugin: str, scratch: Path) -> None:
    def table_row(row: Row | None) -> Row | None:
        if row is None:
            return None
        return row | {
            "total": row["total"] and unscaled(row["total"], 2),
            "loose": row["loose"] and f"{unscaled(row['loose']['value'], row['loose']['scale']):f}",
            "at": row["at"] and datetime.fromisoformat(row["at"]),
            "local": None
            if row["local"] is None
            else datetime.fromtimestamp(row["local"] / 1000, UTC).replace(tzinfo=None),
        }

    # The table gains a column halfway.
    by_schema: dict[str, list[Record]] = {}
    for key, value in debezium_events():
        if value:
            by_schema.setdefault(json.dumps(json.loads(value)["schema"]), []).append((key, value))
    assert sum(map(len, by_schema.values())) == 1646
    for version, events in enumerate(by_schema.values()):
        payloads = [json.loads(value)["payload"] for _, value in events if value]
        expected = [event | {side: table_row(event[side]) for side in ("before", "after")} for event in payloads]
        for reader, rows in read_back(
            plugin, "ConnectJson", NO_REGISTRY, events, scratch / f"debezium-{version}"
        ).items():
            compare(expected, rows, "Parquet", reader)


if __name__ == "__main__":
    plugin, registry_url = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        check_examples(plugin, registry_url, Path(scratch))
        check_connect_types(plugin, Path(scratch))
        check_rare_types(plugin, registry_url, Path(scratch))
        check_debezium_events(plugin, Path(scratch))
