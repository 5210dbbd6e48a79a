"""librdkafka's mock cluster, and stand-ins that are written from the protocols' documents: a schema registry, and a broker's TLS and SASL."""

import base64
import io
import json
import socket
import socketserver
import ssl
import struct
import threading
from contextlib import contextmanager, suppress
from urllib.parse import unquote

import fastavro
from confluent_kafka import Producer


class Topic:
    """It has four partitions."""

    def __init__(self):
        self.producer = Producer({"test.mock.num.brokers": 1, "log_level": 3})
        [self.broker] = self.producer.list_topics("topic").brokers.values()
        self.url = f"kafka://{self.broker.host}:{self.broker.port}/topic"

    def send(self, value, key=None, partition=0, **more):
        encoded = lambda it: json.dumps(it).encode() if isinstance(it, dict) else it
        self.producer.produce("topic", encoded(value), encoded(key), partition=partition, **more)
        self.producer.flush()


class Registry:
    def __init__(self):
        self.schemas, self.requests, self.login = [], [], None
        self.fault = lambda request: None

    def add(self, schema, kind=None, subject=None, references=()):
        """Gives the bytes that its messages start with."""
        text = schema if isinstance(schema, str) else json.dumps(schema)
        entry = {
            "schema": text,
            "subject": subject,
            "references": [{"name": it, "subject": it, "version": 1} for it in references],
        }
        self.schemas.append(entry | ({"schemaType": kind} if kind else {}))
        return struct.pack(">bI", 0, len(self.schemas))

    def avro(self, schema, references=None):
        """Gives what encodes its messages."""
        named = {}
        for name, other in (references or {}).items():
            self.add(other, subject=name)
            fastavro.parse_schema(other, named)
        head, parsed = (
            self.add(schema, references=references or ()),
            fastavro.parse_schema(schema, named),
        )

        def encode(record):
            fastavro.schemaless_writer(body := io.BytesIO(), parsed, record)
            return head + body.getvalue()

        return encode

    def answer(self, request):
        if (
            self.login
            and request.headers["authorization"]
            != f"Basic {base64.b64encode(self.login.encode()).decode()}"
        ):
            return 401, {"error_code": 401, "message": "Unauthorized"}
        match [unquote(it) for it in request.path.split("/")[1:]]:
            case ["schemas", "ids", number] if 0 < int(number) <= len(self.schemas):
                return 200, self.schemas[int(number) - 1]
            case ["schemas", "ids", _]:
                return 404, {"error_code": 40403, "message": "Schema not found"}
            case ["subjects", subject, "versions", "1"]:
                return 200, next(it for it in self.schemas if it["subject"] == subject)
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}


def record(name, /, **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": name, "type": kind} for name, kind in fields.items()],
    }


API_VERSIONS, SASL_HANDSHAKE, SASL_AUTHENTICATE = 18, 17, 36


@contextmanager
def guarded(topic, folder, user, password):
    """The URL of `topic` behind TLS that asks for a certificate of `ca.crt`, and behind SASL PLAIN."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=folder / "ca.crt")
    context.load_cert_chain(folder / "server.crt", folder / "server.key")
    context.verify_mode = ssl.CERT_REQUIRED
    address = lambda port: b"127.0.0.1" + struct.pack(">i", port)

    def frame(file):
        return file.read(struct.unpack(">i", file.read(4))[0])

    def with_sasl(answer, version):
        added = [
            struct.pack(">hhh", SASL_HANDSHAKE, 0, 1),
            struct.pack(">hhh", SASL_AUTHENTICATE, 0, 0),
        ]
        if answer[4:6] != b"\0\0":
            return answer
        if version >= 3:
            return (
                answer[:6]
                + bytes([answer[6] + 2])
                + b"".join(it + b"\0" for it in added)
                + answer[7:]
            )
        return (
            answer[:6]
            + struct.pack(">i", struct.unpack_from(">i", answer, 6)[0] + 2)
            + b"".join(added)
            + answer[10:]
        )

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with (
                suppress(OSError, struct.error),
                context.wrap_socket(self.request, server_side=True) as client,
                socket.create_connection((topic.broker.host, topic.broker.port)) as broker,
            ):
                requests, answers, is_known = client.makefile("rb"), broker.makefile("rb"), False
                while request := frame(requests):
                    key, version = struct.unpack_from(">hh", request)
                    if key == SASL_HANDSHAKE:
                        answer = request[4:8] + struct.pack(">hih", 0, 1, 5) + b"PLAIN"
                    elif key == SASL_AUTHENTICATE:
                        is_known = request.endswith(f"\0{user}\0{password}".encode())
                        answer = request[4:8] + struct.pack(">hhi", 0 if is_known else 58, -1, 0)
                    elif is_known or key == API_VERSIONS:
                        broker.sendall(struct.pack(">i", len(request)) + request)
                        answer = frame(answers).replace(address(topic.broker.port), address(port))
                        answer = with_sasl(answer, version) if key == API_VERSIONS else answer
                    else:
                        return
                    client.sendall(struct.pack(">i", len(answer)) + answer)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads, port = True, server.server_address[1]
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"kafka://127.0.0.1:{port}/topic"
        server.shutdown()
