"""Stand-ins that are written from the protocols' documents: an Iceberg REST catalog, GCS, and a relay."""

import hashlib
import json
import threading
import time
import urllib.error
import urllib.request
import uuid
from contextlib import contextmanager, suppress
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

from pyiceberg.catalog import MetastoreCatalog
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.table import CommitTableRequest
from pyiceberg.table.update import update_table_metadata

import lakehead


@contextmanager
def serving(mock):
    """`mock.answer` takes a request, and gives a status, a body and any headers. Its `fault` may step in."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle_request(self):
            url = urlsplit(self.path)
            request = SimpleNamespace(
                method=self.command,
                path=url.path,
                query=dict(parse_qsl(url.query, keep_blank_values=True)),
                headers=self.headers,
                body=self.rfile.read(int(self.headers.get("content-length", 0))),
            )
            mock.requests.append(request)
            status, body, *headers = mock.fault(request) or usual(request)
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            with suppress(ConnectionError):
                self.send_response(status)
                for name, value in {"content-length": len(body), **dict(*headers)}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else body)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = handle_request

        def log_message(self, *_):
            pass

    def usual(request):
        with lock:
            return mock.answer(request)

    lock = threading.Lock()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        mock.url, mock.requests = f"http://127.0.0.1:{server.server_port}", []
        mock.fault = lambda request: None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield mock
        server.shutdown()


class Relay:
    def __init__(self, target):
        self.target = target

    def answer(self, request):
        passed = urllib.request.Request(self.target + request.path, request.body, request.headers)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(passed) as got:
                return got.status, got.read()
        except urllib.error.HTTPError as refusal:
            return refusal.code, refusal.read()


def refusal(status, message="no"):
    return status, {"error": {"message": message, "type": "Refused", "code": status}}


class Rest:
    """pyiceberg checks and applies each commit. A page has one item, and a token lasts for `life`."""

    CREDENTIAL = "client:s3cr3t-of-the-client"

    def __init__(self, warehouse):
        self.warehouse, self.namespaces, self.tables = warehouse, set(), {}
        self.tokens, self.life, self.overrides, self.vend = {}, 3600, {}, dict

    def answer(self, request):
        if request.path == "/v1/oauth/tokens":
            form = dict(parse_qsl(request.body.decode()))
            if f"{form['client_id']}:{form['client_secret']}" != self.CREDENTIAL:
                return 401, {"error": "invalid_client", "error_description": str(form)}
            token = f"token-{uuid.uuid4()}"
            self.tokens[token] = time.time() + self.life
            return 200, {"access_token": token, "token_type": "bearer", "expires_in": self.life}
        bearer = request.headers.get("authorization", "")
        if self.tokens.get(bearer.removeprefix("Bearer "), 0) < time.time():
            return refusal(401, f"{bearer} is no good")
        if request.path == "/v1/config":
            assert request.query["warehouse"]
            overrides = {"prefix": "in/w", **self.overrides}
            return 200, {"defaults": {}, "overrides": overrides}
        assert request.path.startswith("/v1/in/w/namespaces")
        parts = [unquote(it) for it in request.path.split("/")[5:]]
        body = json.loads(request.body or "null")
        if not parts:
            return self.on_namespaces(request, body)
        if (namespace := tuple(parts[0].split("\x1f"))) not in self.namespaces:
            return refusal(404)
        match request.method, parts[1:]:
            case "GET", []:
                return 200, {"namespace": namespace}
            case "DELETE", []:
                return 200, self.namespaces.remove(namespace)
            case "GET", ["tables"]:
                own = [{"namespace": a, "name": b} for a, b in self.tables if a == namespace]
                return page(request, "identifiers", own)
            case "POST", ["tables"]:
                assert body["stage-create"]
                location = body.get("location", f"{self.warehouse}/{body['name']}")
                return 200, {"metadata": {"location": location}, **self.vend()}
            case method, ["tables", name]:
                return self.on_table(method, (namespace, name), request)
            case "GET", ["views", "recent"]:
                return 200, {}
        return refusal(404)

    def on_namespaces(self, request, body):
        if request.method == "POST":
            return 200, self.namespaces.add(tuple(body["namespace"]))
        parent = tuple(request.query["parent"].split("\x1f")) if "parent" in request.query else ()
        return page(
            request, "namespaces", sorted(it for it in self.namespaces if it[:-1] == parent)
        )

    def on_table(self, method, key, request):
        if method == "POST":
            commit, base = (
                CommitTableRequest.model_validate_json(request.body),
                self.tables.get(key),
            )
            try:
                for requirement in commit.requirements:
                    requirement.validate(base)
            except CommitFailedException as error:
                return refusal(409, str(error))
            start = base or MetastoreCatalog._empty_table_metadata()
            self.tables[key] = update_table_metadata(start, commit.updates, base is None)
        if key not in self.tables:
            return refusal(404)
        if method == "DELETE":
            assert request.query["purgeRequested"] == "false"
            return 200, self.tables.pop(key) and None
        metadata = json.loads(self.tables[key].model_dump_json())
        location = f"{metadata['location']}/metadata/{metadata['last-updated-ms']}.metadata.json"
        return 200, {"metadata-location": location, "metadata": metadata, **self.vend()}


def page(request, field, items):
    start = int(request.query.get("pageToken") or 0)
    following = str(start + 1) if start + 1 < len(items) else None
    return 200, {field: items[start : start + 1], "next-page-token": following}


class Gcs:
    """Its XML interface, with the bucket `lake`."""

    TOKEN = "token-for-gcs"

    def __init__(self):
        self.objects, self.parts = {}, {}

    def answer(self, request):
        bucket, _, key = unquote(request.path[1:]).partition("/")
        if request.headers.get("authorization") != f"Bearer {self.TOKEN}":
            return 401, b"<Error><Code>AuthenticationRequired</Code></Error>"
        if bucket != "lake":
            return 404, b"<Error><Code>NoSuchBucket</Code></Error>"
        if "list-type" in request.query:
            return 200, self.listing(request.query).encode()
        if {"uploads", "uploadId"} & request.query.keys():
            return self.upload(key, request)
        if request.method == "PUT":
            return self.put(key, request)
        if key not in self.objects:
            return 404, b"<Error><Code>NoSuchKey</Code></Error>"
        if request.method == "DELETE":
            return 200, self.objects.pop(key)[:0]
        body = self.objects[key]
        headers = {"etag": tag(body), "last-modified": formatdate(usegmt=True)}
        if "range" not in request.headers:
            return 200, body, headers
        first, last = map(int, request.headers["range"].removeprefix("bytes=").split("-"))
        return (
            206,
            body[first : last + 1],
            headers | {"content-range": f"bytes {first}-{last}/{len(body)}"},
        )

    def put(self, key, request):
        if request.headers.get("x-goog-if-generation-match") == "0" and key in self.objects:
            return 412, b"<Error><Code>PreconditionFailed</Code></Error>"
        source = unquote(request.headers.get("x-goog-copy-source", "")).removeprefix("lake/")
        if source and source not in self.objects:
            return 404, b"<Error><Code>NoSuchKey</Code></Error>"
        self.objects[key] = self.objects[source] if source else request.body
        return 200, b"", {"etag": tag(self.objects[key])}

    def upload(self, key, request):
        if request.method == "PUT":
            self.parts.setdefault(key, {})[int(request.query["partNumber"])] = request.body
        elif "uploadId" in request.query:
            self.objects[key] = b"".join(part for _, part in sorted(self.parts.pop(key).items()))
        return 200, b"<Result><UploadId>1</UploadId><ETag>1</ETag></Result>", {"etag": "1"}

    def listing(self, query):
        prefix, entries = query.get("prefix", ""), {}
        for key, body in sorted(self.objects.items()):
            if key.startswith(prefix) and key > query.get("start-after", ""):
                name, slash, _ = key[len(prefix) :].partition(query.get("delimiter", "\0"))
                facts = f"<Size>{len(body)}</Size><ETag>{tag(body)}</ETag><LastModified>2026-01-01T00:00:00Z</LastModified>"
                entries[name + slash] = (
                    f"<CommonPrefixes><Prefix>{escape(prefix + name)}/</Prefix></CommonPrefixes>"
                    if slash
                    else f"<Contents><Key>{escape(key)}</Key>{facts}</Contents>"
                )
        start = int(query.get("continuation-token", 0))
        end = start + int(query.get("max-keys", 1000))
        more = f"<NextContinuationToken>{end}</NextContinuationToken>" * (end < len(entries))
        shown = sorted(list(entries.values())[start:end], key=lambda it: it[:4])
        return f"<ListBucketResult>{''.join(shown)}{more}</ListBucketResult>"


def tag(body):
    return f'"{hashlib.md5(body).hexdigest()}"'


def garbled(chance, answer):
    """`answer` with one of its JSON's values changed to another kind, or else with one byte changed."""
    try:
        top = [json.loads(answer)]
    except ValueError:
        top = None
    if top is None or chance.random() < 0.2:
        at = chance.randrange(len(answer))
        return answer[:at] + chance.randbytes(1) + answer[at + 1 :]

    def places(parent):
        for key in parent if isinstance(parent, dict) else range(len(parent)):
            yield parent, key
            yield from places(parent[key]) if isinstance(parent[key], dict | list) else ()

    parent, key = chance.choice(list(places(top)))
    parent[key] = chance.choice([None, -1, 2**63 - 1, 1e300, "", "é<(", [], [[]], {}, True])
    return json.dumps(top[0]).encode()


def refusals(session, query, rounds):
    """How often a query fails, which it must do with a plain error."""
    count = 0
    for _ in range(rounds):
        try:
            session.sql(query).to_rows()
        except lakehead.Error as error:
            assert "has a bug" not in str(error) and "gave up" not in str(error)
            count += 1
    return count
