"""transform_java.py FILE

FILE lists cases, each a connector's `config` and its `records` as `kcat -J` prints them. Runs the records through the
config's own converter, predicates and transforms. Prints for each case what becomes of each record: its `topic` and
`row`, or "tombstone", "dropped" or "bad".
"""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from py4j.java_gateway import GatewayParameters, JavaGateway, launch_gateway
from py4j.protocol import Py4JJavaError

import lab

Config = dict[str, str]


@dataclass
class Stage:
    transform: Any
    predicate: Any
    negate: bool


class Connect:
    def __init__(self) -> None:
        options = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Duser.language=en", "-Duser.country=US"]
        port = launch_gateway(
            classpath=f"{lab.jars('transforms')}/*",
            javaopts=options,
            die_on_exit=True,
            redirect_stderr=subprocess.DEVNULL,
        )
        self.jvm = JavaGateway(gateway_parameters=GatewayParameters(port=port, auto_convert=True)).jvm
        kafka = self.jvm.org.apache.kafka
        self.new_record = kafka.connect.sink.SinkRecord
        self.create_time = kafka.common.record.TimestampType.CREATE_TIME
        # A bare number would lose its Java type on its way through Python, so each value is written inside a row.
        self.wrapper = self.plugin({"type": "org.apache.kafka.connect.transforms.HoistField$Value", "field": "row"}, "")
        # As Confluent's JsonFormat writes a value.
        self.writer = kafka.connect.json.JsonConverter()
        self.writer.configure({"schemas.enable": "false"}, False)

    def plugin(self, config: Config, prefix: str) -> Any:
        plugin = getattr(self.jvm, config[f"{prefix}type"])()
        plugin.configure(within(config, prefix))
        return plugin

    def stage(self, config: Config, alias: str) -> Stage:
        own = within(config, f"transforms.{alias}.")
        predicate = self.plugin(config, f"predicates.{own['predicate']}.") if "predicate" in own else None
        return Stage(self.plugin(config, f"transforms.{alias}."), predicate, own.get("negate") == "true")

    def run(self, config: Config, records: list[dict[str, Any]]) -> list[object]:
        converter = getattr(self.jvm, config["value.converter"])()
        converter.configure(within(config, "value.converter."), False)
        stages = [self.stage(config, alias) for alias in config["transforms"].split(",")]
        return [self.fate(converter, stages, record) for record in records]

    def fate(self, converter: Any, stages: list[Stage], given: dict[str, Any]) -> object:
        topic, payload = given["topic"], given["payload"]
        try:
            data = converter.toConnectData(topic, None if payload is None else payload.encode())
            record = self.new_record(
                topic, 0, None, None, data.schema(), data.value(), given["offset"], given["ts"], self.create_time
            )
            for name, value in zip(given["headers"][::2], given["headers"][1::2], strict=True):
                record.headers().addString(name, value)
            for stage in stages:
                if stage.predicate is None or stage.predicate.test(record) != stage.negate:
                    record = stage.transform.apply(record)
                if record is None:
                    return "dropped"
            if record.value() is None:
                return "tombstone"
            record = self.wrapper.apply(record)
            written = self.writer.fromConnectData(topic, record.valueSchema(), record.value())
        except Py4JJavaError:
            return "bad"
        return {"topic": record.topic(), **json.loads(written)}


def within(config: Config, prefix: str) -> Config:
    return {key.removeprefix(prefix): value for key, value in config.items() if key.startswith(prefix)}


def main(file: str) -> None:
    connect = Connect()
    print(json.dumps([connect.run(case["config"], case["records"]) for case in json.loads(Path(file).read_text())]))


if __name__ == "__main__":
    main(*sys.argv[1:])
