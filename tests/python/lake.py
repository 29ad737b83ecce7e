"""lake.py CATALOG_URL S3_ENDPOINT: PyIceberg and Spark on one catalog. Prints its port, then serves until stdin ends.

POST /NAME calls that method of Lake with the members of the body. Spark starts at the first call that needs it.
"""

import json
import math
import os
import sys
import tempfile
import threading
import traceback
from datetime import date, time
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal
from uuid import UUID

from pyiceberg.catalog.rest import RestCatalog
from pyspark.sql import SparkSession

import check
import lab
import orders
import readers
from orders import Row

Reader = Literal["PyIceberg", "Spark"]


def spell(value: Any) -> Any:
    """With text for what JSON has no type for."""
    match value:
        case dict():
            return {name: spell(inner) for name, inner in value.items()}
        case list():
            return [spell(inner) for inner in value]
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case Decimal():
            return f"{value:f}"
        case date() | time():
            return value.isoformat()
        case bytes():
            return value.hex()
        case UUID():
            return str(value)
    return value


class Lake:
    def __init__(self, url: str, endpoint: str) -> None:
        self.settings = {"uri": url, "s3.endpoint": endpoint, "s3.region": "us-east-1"}
        self.session: SparkSession | None = None
        self.starting = threading.Lock()

    def catalog(self) -> RestCatalog:
        """A new one for each call, since its connections are not for several threads."""
        return RestCatalog("lab", **self.settings)

    def spark(self) -> SparkSession:
        catalog = self.settings | {
            "type": "rest",
            "io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
            "s3.path-style-access": "true",
            "cache-enabled": "false",
            "rest-metrics-reporting-enabled": "false",
        }
        settings = {f"spark.sql.catalog.lab.{name}": value for name, value in catalog.items()} | {
            "spark.sql.catalog.lab": "org.apache.iceberg.spark.SparkCatalog",
            "spark.sql.defaultCatalog": "lab",
            "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
            # Nothing is stored there, but the default would be made in the checkout.
            "spark.sql.warehouse.dir": tempfile.gettempdir(),
            "spark.sql.shuffle.partitions": "1",
            # An adaptive plan hides its scan, which has the count of files.
            "spark.sql.adaptive.enabled": "false",
        }
        with self.starting:
            self.session = self.session or readers.start_spark(lab.jars("spark_iceberg"), settings)
            return self.session

    def sql(self, statement: str) -> list[Row]:
        return readers.collect(self.spark().sql(statement))

    def scan(self, reader: Reader, table: str, where: str) -> Row:
        """The rows in the order of their column n, and how many data files the reader chose to open."""
        if reader == "Spark":
            name = ".".join(f"`{level}`" for level in table.split("."))
            frame = self.spark().sql(f"SELECT * FROM {name} WHERE {where}")
            rows = readers.collect(frame)
            plan: Any = frame._jdf.queryExecution().executedPlan()
            files = plan.collectLeaves().head().metrics().apply("resultDataFiles").value()
        else:
            scan = self.catalog().load_table(table).scan(where)
            rows, files = scan.to_arrow().to_pylist(maps_as_pydicts="strict"), len(list(scan.plan_files()))
        return {"rows": sorted(rows, key=lambda row: row["n"]), "files": files}

    def numbers(self, table: str) -> list[int]:
        return sorted(self.catalog().load_table(table).scan(selected_fields=("n",)).to_arrow()["n"].to_pylist())

    def files(self, table: str) -> list[Row]:
        """The live data files."""
        loaded = self.catalog().load_table(table)
        return [
            {
                "url": file.file_path,
                "size": file.file_size_in_bytes,
                "records": file.record_count,
                "partition": [file.partition[index] for index in range(len(file.partition))],
            }
            for file in (task.file for task in loaded.scan().plan_files())
        ]

    def manifests(self, table: str) -> list[str]:
        """Those of the current snapshot."""
        loaded = self.catalog().load_table(table)
        snapshot = loaded.current_snapshot()
        return [manifest.manifest_path for manifest in snapshot.manifests(loaded.io)] if snapshot else []

    def reachable(self, table: str) -> list[str]:
        """Every file that the metadata, or one of its snapshots, still needs."""
        loaded = self.catalog().load_table(table)
        urls = {loaded.metadata_location, *(entry.metadata_file for entry in loaded.metadata.metadata_log)}
        for snapshot in loaded.snapshots():
            urls.add(snapshot.manifest_list)
            for manifest in snapshot.manifests(loaded.io):
                if manifest.manifest_path not in urls:
                    urls.add(manifest.manifest_path)
                    urls.update(entry.data_file.file_path for entry in manifest.fetch_manifest_entry(loaded.io))
        return sorted(urls)

    def check_orders(self, reader: Reader, table: str, case: str, types: str, left_out: list[str]) -> None:
        """Fails unless the table has just what produce.py sends for this case, with these `output.types`."""
        # What is always null may or may not have a column.
        rows = [orders.only(row, "nothing") for row in self.scan(reader, table, "true")["rows"]]
        expected = [orders.only(orders.ROWS[case](n), "nothing", *left_out) for n in range(orders.COUNT)]
        if types == "Portable":
            expected = [check.portable(row) for row in expected]
        elif reader == "Spark":
            # It has no type for a UUID.
            expected = [row | {"id": str(row["id"])} if "id" in row else row for row in expected]
        check.compare(expected, rows, "Parquet", reader)


def handler(lake: Lake) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            arguments = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            try:
                status, text = 200, json.dumps(spell(getattr(lake, self.path.strip("/"))(**arguments)))
            except Exception:
                status, text = 500, traceback.format_exc()
            self.send_response(status)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, format: str, *args: Any) -> None:
            pass

    return Handler


def main(url: str, endpoint: str) -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler(Lake(url, endpoint)))
    print(server.server_port, flush=True)
    # Nobody reads on, and Spark would inherit the pipe.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.stdin.read()
    # A call under way must not hold it up. Spark's JVM ends when its own stdin does.
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
