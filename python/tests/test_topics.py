"""Messages in a registry's framing, Debezium's envelopes, and a topic's metadata and logins."""

import base64
import json
import random
import subprocess
import sys
from datetime import datetime, timezone
from decimal import Decimal

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from jobs import following, ingest, refused, rejects, rows, types
from mocks import serving
from servers import certify
from topics import Registry, Topic, guarded, record

SET_ASIDE = ["--rejects", "bad.jsonl"]


@pytest.fixture
def topic():
    return Topic()


@pytest.fixture
def registry():
    with serving(Registry()) as registry:
        registry.flags = lambda kind: [
            "--from",
            kind,
            "--option",
            f"schema_registry={registry.url}",
        ]
        yield registry


def test_avro_schema_gains_and_widens_columns(topic, registry):
    money = record(
        "shop.Money", amount={"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}
    )
    first = registry.avro(
        record("shop.Order", id="int", weight="float", price="Money"), {"shop.Money": money}
    )
    topic.send(first({"id": 1, "weight": 0.5, "price": {"amount": Decimal("-12.50")}}))
    ingest(topic.url, *registry.flags("avro"))
    assert types() == {"id": "INT", "weight": "FLOAT", "price": "STRUCT<amount DECIMAL(6, 2)>"}
    at = {"type": "long", "logicalType": "timestamp-millis"}
    second = registry.avro(
        record(
            "Order",
            id="long",
            weight="double",
            at=["null", at],
            opens={"type": "int", "logicalType": "time-millis"},
        )
    )
    with following(topic.url, *registry.flags("avro")) as job:
        topic.send(
            second(
                {
                    "id": 2**40,
                    "weight": 0.1,
                    "at": datetime(2026, 1, 1, tzinfo=timezone.utc),
                    "opens": 1500,
                }
            )
        )
        topic.send(first({"id": 3, "weight": 2, "price": {"amount": Decimal(0)}}))
        job.until(
            rows,
            [
                (1, 0.5, {"amount": -12.5}, None, None),
                (3, 2, {"amount": 0}, None, None),
                (2**40, 0.1, None, "2026-01-01T00:00:00Z", "00:00:01.500"),
            ],
        )
    assert types()["id"] == "BIGINT" and types()["weight"] == "DOUBLE"


def test_bad_message_spoils_no_other_and_is_replayed_once_it_can_be_read(topic, registry):
    encode = registry.avro(record("R", id="long", name="string"))
    good = encode({"id": 1, "name": "ann"})
    unregistered = b"\0\0\0\0\2" + encode({"id": 2, "name": "bob"})[5:]
    for value in (good[:-1], good + b"\0", good, b'{"id": 3}', unregistered, good[:-1] + b"\xff"):
        topic.send(value)
    assert "partition 0, offset 0" in refused(topic.url, *registry.flags("avro"))
    ingest(topic.url, *registry.flags("avro"), *SET_ASIDE)
    assert rows() == [(1, "ann")] and len(rejects()) == 5
    registry.avro(record("R", id="long", name="string"))
    for _ in range(2):
        ingest("bad.jsonl", *registry.flags("rejects"), "--rejects", "worse.jsonl")
        assert rows() == [(1, "ann"), (2, "bob")] and len(rejects("worse.jsonl")) == 4


def test_registry_that_is_down_pauses_the_job(topic, registry):
    down = lambda request: (503, b"")
    registry.fault = down
    topic.send(registry.avro(record("R", id="long"))({"id": 1}))
    with following(topic.url, *registry.flags("avro"), *SET_ASIDE) as job:
        job.says("The job waits")
        registry.fault = lambda request: None
        job.until(rows, [(1,)])
        registry.fault, asked = down, len(registry.requests)
        topic.send(registry.avro(record("R", id="long"))({"id": 2}))
        job.until(lambda: len(registry.requests) > asked + 2)
        registry.fault = lambda request: None
        job.until(rows, [(1,), (2,)])
    assert rejects() == []


def test_registry_that_refuses_or_is_none_makes_no_rejects(topic, registry):
    registry.login = "ann:s3cret/"
    topic.send(registry.avro(record("R", id="long"))({"id": 1}))
    assert "schema_registry=URL" in refused(topic.url, "--from", "avro")
    at = lambda url: ["--from", "avro", "--option", f"schema_registry={url}", *SET_ASIDE]
    said = refused(topic.url, *at(registry.url.replace("//", "//ann:wrong-one@")))
    assert "refuses the login" in said and "wrong-one" not in said
    login = [
        "--option",
        "schema_registry.username=ann",
        "--option",
        "schema_registry.password=s3cret/",
    ]
    assert "does not answer as a registry" in refused(
        topic.url, *at(f"{registry.url}/elsewhere"), *login
    )
    ingest(topic.url, *at(registry.url.replace("//", "//ann:s3cret%2F@")))
    assert rows() == [(1,)] and rejects() == []


PROTOS = {
    "shop/money.proto": "syntax = 'proto3'; package shop; message Money { sint64 cents = 1; }",
    "order.proto": """syntax = 'proto3'; package shop;
        import 'shop/money.proto'; import 'google/protobuf/timestamp.proto'; import 'google/protobuf/wrappers.proto';
        message Other { message Inner { int32 id = 1; string inner = 2; } }
        message Order {
            enum State { NEW = 0; PAID = 1; }
            int32 id = 1; State state = 2; Money price = 3; repeated string tags = 4; map<string, int32> counts = 5;
            google.protobuf.Timestamp at = 6; google.protobuf.StringValue note = 7; optional bool gift = 8; uint64 big = 9; Order parent = 10;
        }""",
}


def test_protobuf_with_references_and_nested_messages(topic, registry, folder):
    (folder / "shop").mkdir()
    for name, text in PROTOS.items():
        (folder / name).write_text(text)
    subprocess.run(
        [
            sys.executable,
            "-m",
            "grpc_tools.protoc",
            "-I.",
            "--include_imports",
            "-oall",
            "order.proto",
        ],
        check=True,
    )
    pool, files = (
        descriptor_pool.DescriptorPool(),
        descriptor_pb2.FileDescriptorSet.FromString((folder / "all").read_bytes()).file,
    )
    for file in files:
        pool.Add(file)
    encode = lambda name, values: json_format.ParseDict(
        values, message_factory.GetMessageClass(pool.FindMessageTypeByName(name))()
    ).SerializeToString()
    registry.add(PROTOS["shop/money.proto"], "PROTOBUF", "shop/money.proto")
    head = registry.add(PROTOS["order.proto"], "PROTOBUF", references=["shop/money.proto"])
    serialized = registry.add(
        base64.b64encode(files[-1].SerializeToString()).decode(),
        "PROTOBUF",
        references=["shop/money.proto"],
    )
    full = {
        "id": 1,
        "state": "PAID",
        "price": {"cents": -5},
        "tags": ["a"],
        "counts": {"x": 2},
        "at": "2026-01-01T00:00:00.500Z",
    }
    full |= {"note": "", "gift": False, "big": 2**64 - 1, "parent": {"id": 7}}
    topic.send(head + b"\2\2" + encode("shop.Order", full))
    topic.send(serialized + b"\2\2" + encode("shop.Order", {"id": 2}))
    topic.send(head + b"\4\0\0" + encode("shop.Other.Inner", {"id": 3, "inner": "x"}))
    topic.send(head + b"\2\x08")
    topic.send(head + b"\2\2\xf8\x01\x01")
    ingest(topic.url, *registry.flags("protobuf"), *SET_ASIDE)
    assert rows() == [
        (*(full | {"parent": '{"id":7}'}).values(), None),
        (2, "NEW", None, [], {}, None, None, None, 0, None, None),
        (3, *[None] * 9, "x"),
    ]
    assert ["does not have" in rejects()[0]["reason"], "number 31" in rejects()[1]["reason"]] == [
        True,
        True,
    ]


def test_json_schema_framing(topic, registry):
    topic.send(registry.add({"type": "object"}, "JSON") + b'{"id": 1}')
    topic.send({"id": 2})
    ingest(topic.url, *registry.flags("json-schema"))
    assert rows() == [(1,), (2,)]


def envelope(operation, before=None, after=None):
    return {"before": before, "after": after, "source": {"table": "t"}, "op": operation}


def connect_schema(fields):
    row = {
        "type": "struct",
        "optional": True,
        "fields": [{"field": name, "optional": True, **kind} for name, kind in fields.items()],
    }
    source = {"field": "source", "type": "struct", "fields": [{"field": "table", "type": "string"}]}
    return {
        "type": "struct",
        "fields": [
            row | {"field": "before"},
            row | {"field": "after"},
            source,
            {"field": "op", "type": "string"},
        ],
    }


def avro_schema(**fields):
    return record(
        "Envelope",
        before=["null", record("Value", **fields)],
        after=["null", "Value"],
        source=record("Source", table="string"),
        op="string",
    )


@pytest.fixture(params=["json", "json with its schema", "avro"])
def debezium(request, topic, registry):
    """Sends the change of a row that has an id and a name."""
    value = key = lambda it: it
    if request.param == "avro":
        value, key = (
            registry.avro(avro_schema(id="long", name=["null", "string"])),
            registry.avro(record("Key", id="long")),
        )
    elif request.param != "json":
        value = lambda it: {
            "schema": connect_schema({"id": {"type": "int64"}, "name": {"type": "string"}}),
            "payload": it,
        }
        key = lambda it: {
            "schema": {"type": "struct", "fields": [{"field": "id", "type": "int64"}]},
            "payload": it,
        }

    def send(operation, number, name=None):
        row = {"id": number, "name": name}
        change = operation and value(
            envelope(operation, **{"before" if operation == "d" else "after": row})
        )
        topic.send(change, key({"id": number}), number % 4)

    return send


def test_debezium_upserts_and_deletes(debezium, topic, registry):
    with following(topic.url, *registry.flags("debezium")) as job:
        for change in [
            ("r", 1, "a"),
            ("c", 2, "b"),
            ("c", 3, "c"),
            ("c", 4, "d"),
            ("u", 1, "z"),
            ("d", 2),
            (None, 2),
        ]:
            debezium(*change)
        job.until(rows, [(1, "z"), (3, "c"), (4, "d")])
    for change in [(None, 3), ("c", 2, "again"), ("u", 4, "__debezium_unavailable_value")]:
        debezium(*change)
    topic.send({"id": 9})
    ingest(topic.url, *registry.flags("debezium"), *SET_ASIDE)
    assert rows() == [(1, "z"), (2, "again"), (4, "d")] and "envelope" in rejects()[0]["reason"]


def test_debezium_without_keys_needs_one(topic):
    for change in (
        envelope("c", after={"id": 1, "n": 1}),
        envelope("c", after={"id": 2, "n": 1}),
        envelope("d", before={"id": 1}),
    ):
        topic.send(change)
    assert "--primary-key" in refused(topic.url, "--from", "debezium")
    ingest(topic.url, "--from", "debezium", "--primary-key", "id")
    assert rows() == [(2, 1)]
    topic.send(envelope("u", before={"id": 2, "n": 1}, after={"id": 3, "n": 1}))
    ingest(topic.url, "--from", "debezium")
    assert rows() == [(3, 1)]


def test_debezium_placeholder_is_known_in_every_type(topic):
    word = "__debezium_unavailable_value"
    row = {"id": 1, "bytes": "AA==", "numbers": [1], "hstore": "{}"}
    unsent = {
        "bytes": base64.b64encode(word.encode()).decode(),
        "numbers": list(word.encode()),
        "hstore": f'{{"{word}":"{word}"}}',
    }
    topic.send(envelope("c", after=row), {"id": 1})
    topic.send(envelope("u", after=row | unsent), {"id": 1})
    ingest(topic.url, "--from", "debezium")
    assert rows() == [tuple(row.values())]


DECIMAL = {
    "name": "org.apache.kafka.connect.data.Decimal",
    "parameters": {"scale": "2", "connect.decimal.precision": "9"},
}
# A name and a type of Connect's, a value as JSON has it, and what lands.
ENCODINGS = [
    (DECIMAL, "bytes", "+x4=", -12.5),
    ({"name": "io.debezium.time.Date"}, "int32", 20454, "2026-01-01"),
    ({"name": "io.debezium.time.Timestamp"}, "int64", 1500, "1970-01-01T00:00:01.500"),
    ({"name": "io.debezium.time.MicroTimestamp"}, "int64", -1, "1969-12-31T23:59:59.999999"),
    ({"name": "io.debezium.time.NanoTimestamp"}, "int64", 1000, "1970-01-01T00:00:00.000001"),
    (
        {"name": "io.debezium.time.ZonedTimestamp"},
        "string",
        "2026-01-01T01:00:00+01:00",
        "2026-01-01T00:00:00Z",
    ),
    ({"name": "io.debezium.time.MicroTime"}, "int64", 3_600_000_001, "01:00:00.000001"),
    ({"name": "org.apache.kafka.connect.data.Timestamp"}, "int64", 0, "1970-01-01T00:00:00Z"),
]


def test_debezium_decimals_and_times(topic, registry):
    variable = "io.debezium.data.VariableScaleDecimal"
    parts = [{"field": "scale", "type": "int32"}, {"field": "value", "type": "bytes"}]
    fields = {f"c{n}": {"type": kind, **logical} for n, (logical, kind, *_) in enumerate(ENCODINGS)}
    row = {f"c{n}": it[2] for n, it in enumerate(ENCODINGS)} | {
        "any": {"scale": 3, "value": "Bw=="}
    }
    schema = connect_schema(
        {
            "id": {"type": "int32"},
            **fields,
            "any": {"type": "struct", "name": variable, "fields": parts},
        }
    )
    topic.send({"schema": schema, "payload": envelope("c", after={"id": 1} | row)}, {"id": 1})
    topic.send(
        {"schema": schema, "payload": envelope("c", after={"id": 2} | row | {"c0": -12.5})},
        {"id": 2},
    )
    in_avro = lambda it: {
        "type": {"int32": "int", "int64": "long"}.get(it["type"], it["type"]),
        "connect.name": it["name"],
        "connect.parameters": it.get("parameters", {}),
    }
    encode = registry.avro(
        avro_schema(
            id="int",
            **{name: in_avro(it) for name, it in fields.items()},
            any=record(variable, scale="int", value="bytes"),
        )
    )
    topic.send(
        encode(
            envelope(
                "c",
                after={"id": 3} | row | {"c0": b"\xfb\x1e", "any": {"scale": 3, "value": b"\7"}},
            )
        ),
        {"id": 3},
    )
    ingest(topic.url, *registry.flags("debezium"))
    assert rows() == [(number, *(it[3] for it in ENCODINGS), "0.007") for number in (1, 2, 3)]
    assert types()["c0"] == "DECIMAL(9, 2)"


@pytest.mark.parametrize("kind", ["avro", "protobuf", "debezium"])
def test_garbled_messages_land_or_are_set_aside(topic, registry, kind, rounds):
    row = {"id": 1, "name": "ann"}
    sound = {
        "avro": [
            registry.avro(
                record(
                    "R",
                    id="long",
                    name="string",
                    more={"type": "map", "values": ["null", {"type": "array", "items": "double"}]},
                )
            )(row | {"more": {"a": [1.5]}})
        ],
        "protobuf": [
            registry.add(
                "syntax = 'proto3'; message R { int64 id = 1; string name = 2; R next = 3; }",
                "PROTOBUF",
            )
            + b"\0\x08\1\x12\3ann\x1a\2\x08\2"
        ],
        "debezium": [
            registry.avro(avro_schema(id="long", name="string"))(envelope("c", after=row)),
            json.dumps(
                {
                    "schema": connect_schema({"id": {"type": "int64"}, "name": {"type": "string"}}),
                    "payload": envelope("c", after=row),
                }
            ).encode(),
        ],
    }[kind]
    chance = random.Random(1)
    topic.send(sound[0])
    for number in range(rounds):
        message = bytearray(chance.choice(sound))
        message[chance.randrange(5, len(message))] = chance.randrange(256)
        topic.producer.produce(
            "topic",
            bytes(message[: chance.choice([None, chance.randrange(6, len(message))])]),
            partition=number % 4,
        )
    topic.producer.flush()
    ingest(
        topic.url,
        *registry.flags(kind),
        *SET_ASIDE,
        *(["--primary-key", "id"] if kind == "debezium" else []),
    )
    [(landed,)] = rows("SELECT count(*) FROM 't/'")
    assert (
        landed > 0
        and len(rejects()) > 0
        and (kind == "debezium" or landed + len(rejects()) == rounds + 1)
    )


def test_headers_and_a_start_at_a_time(topic):
    for number in range(6):
        headers = [("trace", b"old"), ("trace", b"t%d" % number), ("raw", b"\xff"), ("none", None)]
        topic.send(
            {"id": number},
            partition=number % 2,
            timestamp=1_767_225_600_000 + number * 1000,
            headers=headers,
        )
    flags = [
        "--start",
        "2026-01-01 00:00:03",
        "--select",
        "SELECT id, _headers['trace'] AS trace, _headers AS all FROM source",
    ]
    for _ in range(2):
        ingest(topic.url, *flags)
        assert rows() == [
            (it, f"t{it}", {"trace": f"t{it}", "raw": "\\xff", "none": None}) for it in (3, 4, 5)
        ]
    assert "cannot start at a time" in refused("*.jsonl", "--start", "2026-01-01")


def test_login_over_tls(topic, folder):
    certify(folder, "ca")
    for name in ("server", "client"):
        certify(folder, name, signer="ca")
    topic.send({"id": 1})
    settings = {
        "security.protocol": "sasl_ssl",
        "sasl.mechanism": "PLAIN",
        "sasl.username": "ann",
        "ssl.ca.location": "ca.crt",
    }
    settings |= {"ssl.certificate.location": "client.crt", "ssl.key.location": "client.key"}
    flags = [f"--option=kafka.{name}={value}" for name, value in settings.items()]
    with guarded(topic, folder, "ann", "s3cret") as url:
        said = refused(url, *flags, "--option=kafka.sasl.password=wrong-one")
        assert "the login" in said and "wrong-one" not in said
        ingest(url, *flags, "--option=kafka.sasl.password=s3cret")
    assert rows() == [(1,)]


def test_rejected_update_without_a_key_leaves_the_row(topic):
    flags = ["--from", "debezium", "--primary-key", "id", "--schema", "n BIGINT", *SET_ASIDE]
    topic.send(envelope("c", after={"id": 1, "n": 1}))
    ingest(topic.url, *flags)
    topic.send(envelope("u", before={"id": 1, "n": 1}, after={"id": 1, "n": "x"}))
    ingest(topic.url, *flags)
    assert rows() == [(1, 1)] and len(rejects()) == 1


def test_tsv_is_parted_by_tabs(topic):
    topic.send(b"1\ta,b")
    ingest(topic.url, "--option", "from=tsv", "--schema", "id INT, name VARCHAR")
    assert rows() == [(1, "a,b")]
