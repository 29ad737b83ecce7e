"""produce_java.py apicurio2|apicurio3|glue URL AVRO_TOPIC PROTOBUF_TOPIC JSON_TOPIC

Writes the same orders with that registry's own Java serializers, once in each of their wire formats. Prints them.
"""

import io
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import boto3
import fastavro
import requests
from confluent_kafka import Producer
from google.protobuf import descriptor_pb2, json_format, message_factory
from grpc_tools import protoc
from py4j.java_gateway import GatewayParameters, JavaGateway, launch_gateway
from requests.adapters import HTTPAdapter
from urllib3 import Retry

import lab
from orders import SCHEMAS, Row

ORDERS: list[Row] = [
    {"n": 0, "note": "", "counts": {}, "address": {"city": "", "lines": []}},
    {"n": -7, "note": 'a "note" ' + "🚀" * 50, "counts": {"a": 1}, "address": {"city": "Oslo", "lines": ["a", ""]}},
]
AVRO = json.dumps(
    {
        "type": "record",
        "name": "shop.Order",
        "fields": [
            {"name": "n", "type": "int"},
            {"name": "note", "type": "string"},
            {"name": "counts", "type": {"type": "map", "values": "int"}},
            {"name": "address", "type": json.loads((SCHEMAS / "address.avsc").read_text())},
        ],
    }
)
# Order is neither the first message, nor the first by name.
PROTOBUF = """syntax = "proto3"; package shop;
    message Unused { map<string, string> tags = 1; }
    message Order { sint32 n = 1; string note = 2; map<string, int32> counts = 3; Address address = 4; }
    message Address { string city = 1; repeated string lines = 2; }"""
JSON_SCHEMA = json.dumps({"$schema": "http://json-schema.org/draft-07/schema#", "type": "object", "required": ["n"]})


def avro_records(jvm: Any) -> Iterator[Any]:
    avro = jvm.org.apache.avro
    reader = avro.generic.GenericDatumReader(avro.Schema.Parser().parse(AVRO))
    for order in ORDERS:
        datum = io.BytesIO()
        fastavro.schemaless_writer(datum, json.loads(AVRO), order)
        yield reader.read(None, avro.io.DecoderFactory.get().binaryDecoder(datum.getvalue(), None))


def protobuf_messages(gateway: Any) -> Iterator[Any]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "order.proto").write_text(PROTOBUF)
        assert protoc.main(["protoc", f"-I{folder}", f"-o{folder}/made", "order.proto"]) == 0
        [file] = descriptor_pb2.FileDescriptorSet.FromString(Path(folder, "made").read_bytes()).file
    order_type = message_factory.GetMessages([file])["shop.Order"]
    protobuf = gateway.jvm.com.google.protobuf
    parsed = protobuf.DescriptorProtos.FileDescriptorProto.parseFrom(file.SerializeToString())
    no_imports = gateway.new_array(protobuf.Descriptors.FileDescriptor, 0)
    descriptor = protobuf.Descriptors.FileDescriptor.buildFrom(parsed, no_imports).findMessageTypeByName("Order")
    for order in ORDERS:
        yield protobuf.DynamicMessage.parseFrom(
            descriptor, json_format.ParseDict(order, order_type()).SerializeToString()
        )


def apicurio_serializers(gateway: Any, url: str, json_topic: str) -> Iterator[tuple[int, Any, Row, list[Any]]]:
    """The topic's position, the serializer, its settings and its values."""
    with requests.Session() as session:
        session.mount("http://", HTTPAdapter(max_retries=Retry(360, backoff_factor=0.5, backoff_max=0.5)))
        artifact = {"X-Registry-ArtifactId": f"{json_topic}-value", "X-Registry-ArtifactType": "JSON"}
        session.post(f"{url[:-1]}2/groups/default/artifacts", JSON_SCHEMA, headers=artifact).raise_for_status()
    jvm, serde = gateway.jvm, gateway.jvm.io.apicurio.registry.serde
    trees = [jvm.com.fasterxml.jackson.databind.ObjectMapper().readTree(json.dumps(order)) for order in ORDERS]
    for in_headers in ("false", "true"):
        settings = {"apicurio.registry.url": url, "apicurio.registry.headers.enabled": in_headers}
        registering = settings | {"apicurio.registry.auto-register": "true"}
        # The address is then a schema of its own, which the order refers to.
        referring = registering | {"apicurio.registry.dereference-schema": "false"}
        yield 0, serde.avro.AvroKafkaSerializer(), referring, list(avro_records(jvm))
        yield 1, serde.protobuf.ProtobufKafkaSerializer(), registering, list(protobuf_messages(gateway))
        yield (
            2,
            serde.jsonschema.JsonSchemaKafkaSerializer(),
            settings | {"apicurio.registry.find-latest": "true"},
            trees,
        )


def glue_serializers(gateway: Any, url: str) -> Iterator[tuple[int, Any, Row, list[Any]]]:
    boto3.client("glue", "us-east-1", endpoint_url=url).create_registry(RegistryName="shop")
    glue = gateway.jvm.com.amazonaws.services.schemaregistry.serializers
    wrapped = [glue.json.JsonDataWithSchema.builder(JSON_SCHEMA, json.dumps(order)).build() for order in ORDERS]
    all_values = {
        "AVRO": list(avro_records(gateway.jvm)),
        "PROTOBUF": list(protobuf_messages(gateway)),
        "JSON": wrapped,
    }
    for compression in ("NONE", "ZLIB"):
        for position, (data_format, values) in enumerate(all_values.items()):
            settings = {"region": "us-east-1", "endpoint": url, "registry.name": "shop", "dataFormat": data_format}
            settings |= {"schemaAutoRegistrationEnabled": "true", "compression": compression}
            yield position, glue.GlueSchemaRegistryKafkaSerializer(), settings, values


def main(name: str, url: str, *topics: str) -> None:
    options = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    port = launch_gateway(
        classpath=f"{lab.jars(name)}/*", javaopts=options, die_on_exit=True, redirect_stderr=subprocess.DEVNULL
    )
    gateway = JavaGateway(gateway_parameters=GatewayParameters(port=port, auto_convert=True))
    producer = Producer({"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP"], "enable.idempotence": True})
    serializers = glue_serializers(gateway, url) if name == "glue" else apicurio_serializers(gateway, url, topics[2])
    for position, serializer, settings, values in serializers:
        serializer.configure(settings, False)
        for value in values:
            headers = gateway.jvm.org.apache.kafka.common.header.internals.RecordHeaders()
            payload = bytes(serializer.serialize(topics[position], headers, value))
            listed: list[tuple[str, str | bytes | None]] = [
                (header.key(), bytes(header.value())) for header in headers.toArray()
            ]
            producer.produce(topics[position], payload, headers=listed)
    assert producer.flush(120) == 0
    print(json.dumps(ORDERS * 2))


if __name__ == "__main__":
    main(*sys.argv[1:])
