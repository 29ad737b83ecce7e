"""produce.py CASE TOPIC REGISTRY_URL: writes a case's records with Confluent's own serializers."""

import functools
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from confluent_kafka import Producer
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.confluent import meta_pb2
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import (
    any_pb2,
    descriptor_pb2,
    descriptor_pool,
    duration_pb2,
    empty_pb2,
    message_factory,
    struct_pb2,
    timestamp_pb2,
    wrappers_pb2,
)
from google.type import date_pb2, timeofday_pb2
from grpc_tools import protoc

import orders
from orders import SCHEMAS, Row

Serializer = Callable[[Any, SerializationContext], bytes | None]
Records = Iterator[tuple[bytes | None, bytes | None]]


def with_address(registry: SchemaRegistryClient, extension: str, schema_type: str, name: str) -> Schema:
    address = Schema((SCHEMAS / f"address.{extension}").read_text(), schema_type)
    registry.register_schema(f"address/{extension}", address)
    reference = SchemaReference(name, f"address/{extension}", 1)
    return Schema((SCHEMAS / f"order.{extension}").read_text(), schema_type, [reference])


@functools.cache
def message_type(name: str, *files: str) -> Any:
    imported = descriptor_pb2.FileDescriptorSet()
    for module in (
        descriptor_pb2,
        duration_pb2,
        struct_pb2,
        timestamp_pb2,
        wrappers_pb2,
        date_pb2,
        timeofday_pb2,
        any_pb2,
        empty_pb2,
        meta_pb2,
        decimal_pb2,
    ):
        imported.file.add().ParseFromString(module.DESCRIPTOR.serialized_pb)
    with tempfile.TemporaryDirectory() as folder:
        given, made = Path(folder, "given"), Path(folder, "made")
        given.write_bytes(imported.SerializeToString())
        arguments = [f"-I{SCHEMAS}", f"--descriptor_set_in={given}", f"-o{made}", *files]
        assert protoc.main(["protoc", *arguments]) == 0
        compiled = descriptor_pb2.FileDescriptorSet.FromString(made.read_bytes())
    pool = descriptor_pool.Default()
    for file in compiled.file:
        pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def message_fields(row: Row) -> Row:
    due, cents = row["due"], int(row["price"] * 100)
    return row | {
        "unsigned": int(row["unsigned"]),
        "price": {"value": cents.to_bytes(3, signed=True), "scale": 2},
        "due": due and {"year": due.year, "month": due.month, "day": due.day},
        "took": duration_pb2.Duration(seconds=row["took"] // 10**9, nanos=row["took"] % 10**9),
        "wrapped": None if row["wrapped"] is None else {"value": row["wrapped"]},
        "names": {int(key): name for key, name in row["names"].items()},
    }


def order_records(case: str, registry: SchemaRegistryClient, context: SerializationContext) -> Records:
    rows = [orders.plain(orders.ROWS[case](n)) for n in range(orders.COUNT)]
    serialize: Serializer
    if case == "Avro":
        serialize = AvroSerializer(registry, with_address(registry, "avsc", "AVRO", "places.Address"))
    elif case == "Protobuf":
        order_type = message_type("shop.Outer.Order", "address.proto", "order.proto")
        serialize = ProtobufSerializer(order_type, registry)
        rows = [order_type(**message_fields(row)) for row in rows]
    elif case == "JsonSchema":
        serialize = JSONSerializer(with_address(registry, "json", "JSON", "address.json"), registry)
        rows = [orders.as_json(row) for row in rows]
    else:
        return ((None, json.dumps(orders.as_json(row)).encode()) for row in rows)
    return ((None, serialize(row, context)) for row in rows)


def alternating(registry: SchemaRegistryClient, context: SerializationContext) -> Records:
    def version(symbols: list[str], *more: Row) -> Serializer:
        state = {"name": "state", "type": {"type": "enum", "name": "State", "symbols": symbols}}
        schema = {"type": "record", "name": "Order", "fields": [{"name": "n", "type": "int"}, state, *more]}
        serializer: Serializer = AvroSerializer(registry, json.dumps(schema))
        return serializer

    first = version(["NEW"])
    second = version(["NEW", "HELD"], {"name": "why", "type": ["null", "string"], "default": None})
    for n in range(0, 1000, 2):
        yield None, second({"n": n, "state": "HELD", "why": f"because {n}"}, context)
        yield None, first({"n": n + 1, "state": "NEW"}, context)


def widening(is_later: bool, registry: SchemaRegistryClient, context: SerializationContext) -> Records:
    """Records 0 and 1 of a schema. Later come 2, of a successor with wider and further fields, and 3, of the first."""

    def record(name: str, **types: Any) -> Row:
        return {"type": "record", "name": name, "fields": [{"name": key, "type": types[key]} for key in types]}

    def version(whole: str, real: str, precision: int, **added: str) -> Serializer:
        price = {"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": 2}
        place, steps = record("Place", **added, floor=whole), {"type": "array", "items": whole}
        schema = record("Reading", n="int", **added, count=whole, ratio=real, price=price, place=place, steps=steps)
        serializer: Serializer = AvroSerializer(registry, json.dumps(schema))
        return serializer

    narrow, wide = version("int", "float", 5), version("long", "double", 20, note="string")
    earlier = [(narrow, 0, -(2**31), 0.5, "-999.99"), (narrow, 1, 7, -1.25, "1.28")]
    later = [(wide, 2, 2**53 + 1, 0.1, "123456789012345678.90"), (narrow, 3, 8, 2.5, "0.01")]
    for serialize, n, count, ratio, price in later if is_later else earlier:
        row = {"n": n, "count": count, "ratio": ratio, "price": Decimal(price), "steps": [count]}
        yield None, serialize(row | {"note": "new", "place": {"note": "inner", "floor": count}}, context)


def changes(registry: SchemaRegistryClient, context: SerializationContext) -> Records:
    """As Debezium writes them: ten rows are created, two are updated, and three are deleted."""
    key_schema = {"type": "record", "name": "Key", "fields": [{"name": "id", "type": "int"}]}
    keys = AvroSerializer(registry, json.dumps(key_schema))
    values = AvroSerializer(registry, (SCHEMAS / "change.avsc").read_text())
    table: dict[int, Row] = {}
    steps = [("c", id) for id in range(10)] + [("u", 1), ("u", 2), ("d", 2), ("d", 3), ("d", 9)]
    for lsn, (op, id) in enumerate(steps):
        before = table.pop(id, None)
        if op != "d":
            table[id] = {"id": id, "email": None if op == "u" else f"{id}@example.com", "born": id}
        change = {"before": before, "after": table.get(id), "source": {"table": "customers", "lsn": lsn}, "op": op}
        key = keys({"id": id}, SerializationContext(context.topic, MessageField.KEY))
        yield key, values(change | {"ts_ms": lsn}, context)
        if op == "d":
            yield key, None


def after_a_map(registry: SchemaRegistryClient, context: SerializationContext) -> Records:
    """With the schema's id in a header. By Java's way of counting, these indexes mean a refund."""
    paid = message_type("Events.Paid", "events.proto")
    serialize = ProtobufSerializer(paid, registry, {"schema.id.serializer": header_schema_id_serializer})
    yield None, serialize(paid(amount="5"), context)


def main(case: str, topic: str, url: str) -> None:
    headers: list[tuple[str, str | bytes | None]] = [("trace", b"\xff"), ("trace", None)]
    registry, context = SchemaRegistryClient({"url": url}), SerializationContext(topic, MessageField.VALUE, headers)
    cases: dict[str, Callable[[SchemaRegistryClient, SerializationContext], Records]] = {
        "alternating": alternating,
        "narrow": functools.partial(widening, False),
        "wide": functools.partial(widening, True),
        "changes": changes,
        "after-a-map": after_a_map,
    }
    special = cases.get(case)
    producer = Producer({"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP"], "enable.idempotence": True})
    failures = []
    for key, value in special(registry, context) if special else order_records(case, registry, context):
        producer.produce(topic, value, key, headers=headers, on_delivery=lambda error, _: failures.append(error))
    assert producer.flush(120) == 0 and not any(failures), failures


if __name__ == "__main__":
    main(*sys.argv[1:])
