"""A stand-in for Confluent's Schema Registry, written from its documented REST API. Prints its port, then serves.

It has what serializers and the sink ask for. POST /outage and DELETE /outage start and end a spell of 503s.
"""

import argparse
import base64
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote, urlsplit
from uuid import UUID

Answer = tuple[int, dict[str, Any]]


class Registry:
    def __init__(self) -> None:
        self.schemas: list[dict[str, Any]] = []
        self.subjects: dict[str, list[int]] = {}
        self.is_down = False

    def answer(self, method: str, path: list[str], body: dict[str, Any]) -> Answer:
        schema = {"schema": body.get("schema"), "references": body.get("references") or []}
        # The real registry leaves the type out for Avro.
        if body.get("schemaType", "AVRO") != "AVRO":
            schema["schemaType"] = body["schemaType"]
        match method, path:
            case _, ["outage"]:
                self.is_down = method == "POST"
                return 200, {}
            case _ if self.is_down:
                return 503, {"error_code": 50301, "message": "down"}
            case "GET", ["schemas", "ids", number] if 1 <= int(number) <= len(self.schemas):
                return 200, self.schemas[int(number) - 1]
            case "GET", ["schemas", "guids", guid] if 1 <= UUID(guid).int <= len(self.schemas):
                return 200, self.schemas[UUID(guid).int - 1]
            case "GET", ["schemas", "ids" | "guids", _]:
                return 404, {"error_code": 40403, "message": "Schema not found"}
            case "POST", ["subjects", subject, "versions"]:
                return self.register(subject, schema)
            case "POST", ["subjects", subject] if schema in self.schemas:
                return self.version(subject, self.subjects[subject].index(self.schemas.index(schema)) + 1)
            case "GET", ["subjects", subject, "versions", version] if subject in self.subjects:
                return self.version(subject, len(self.subjects[subject]) if version == "latest" else int(version))
            case _, ["subjects", *_]:
                return 404, {"error_code": 40401, "message": "Subject not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def register(self, subject: str, schema: dict[str, Any]) -> Answer:
        if schema not in self.schemas:
            self.schemas.append(schema)
        versions, index = self.subjects.setdefault(subject, []), self.schemas.index(schema)
        if index not in versions:
            versions.append(index)
        return self.version(subject, versions.index(index) + 1)

    def version(self, subject: str, version: int) -> Answer:
        index = self.subjects[subject][version - 1]
        ids = {"id": index + 1, "guid": str(UUID(int=index + 1))}
        return 200, {"subject": subject, "version": version, **ids, **self.schemas[index]}


def handler(login: str | None) -> type[BaseHTTPRequestHandler]:
    registry, lock = Registry(), threading.Lock()
    authorization = login and "Basic " + base64.b64encode(login.encode()).decode()

    class Handler(BaseHTTPRequestHandler):
        def serve(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
            path = [unquote(step) for step in urlsplit(self.path).path.strip("/").split("/")]
            answer: Answer = 401, {"error_code": 401, "message": "Unauthorized"}
            if authorization in (None, self.headers.get("Authorization")):
                with lock:
                    answer = registry.answer(self.command, path, body)
            text = json.dumps(answer[1]).encode()
            self.send_response(answer[0])
            self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text)

        do_GET = do_POST = do_DELETE = serve

        def log_message(self, format: str, *args: Any) -> None:
            pass

    return Handler


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--login", metavar="USER:PASSWORD")
    parser.add_argument("--tls", nargs=3, metavar=("CERTIFICATE", "KEY", "CLIENT_CA"), help="serve mutual TLS")
    arguments = parser.parse_args()
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler(arguments.login))
    if arguments.tls:
        certificate, key, client_ca = arguments.tls
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client_ca)
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_cert_chain(certificate, key)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    print(server.server_port, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
