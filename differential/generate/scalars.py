"""The scalar operators and functions. A new one needs only a line here."""

from collections.abc import Iterator

from differential.dialect import Adaptation
from differential.generate.operations import Catalog, Operation, slot
from differential.generate.operations import operation as op
from differential.tree import Binding as B
from differential.tree import Type as T

COMPARISONS = ["=", "<>", "<", "<=", ">", ">="]
# The types that can be compared, sorted and grouped, with how often each is picked.
COMPARABLE = {
    T.INTEGER: 10.0,
    T.TEXT: 5,
    T.DECIMAL: 3,
    T.DOUBLE: 3,
    T.DATE: 2.5,
    T.BOOLEAN: 2,
    T.TIMESTAMP: 2,
    T.TIMESTAMPTZ: 2,
    T.REAL: 0.5,
    T.DURATION: 0.3,
}
_MIXED_COMPARISONS = [
    *((T.INTEGER, other) for other in (T.DECIMAL, T.DOUBLE, T.POINT)),
    *((T.DECIMAL, other) for other in (T.DOUBLE, T.POINT)),
    *((T.DOUBLE, other) for other in (T.REAL, T.POINT)),
    *((T.POINT, T.POINT), (T.DURATION, T.SPAN), (T.DATE, T.TIMESTAMP)),
    *((T.DATE, T.TIMESTAMPTZ), (T.TIMESTAMP, T.TIMESTAMPTZ)),
]
_FLOAT = "DOUBLE PRECISION"


def _postgres(topic: str, template: str) -> Adaptation:
    return Adaptation(topic, postgres=template)


def _logic() -> Iterator[Operation]:
    yield op(T.BOOLEAN, "{BOOLEAN} AND {BOOLEAN}", B.AND, weight=22)
    yield op(T.BOOLEAN, "{BOOLEAN} OR {BOOLEAN}", B.OR, weight=22)
    yield op(T.BOOLEAN, "NOT {BOOLEAN}", B.NOT, weight=10)
    for truth in ("TRUE", "FALSE", "NOT TRUE", "NOT FALSE", "UNKNOWN"):
        yield op(T.BOOLEAN, "{BOOLEAN} IS " + truth, B.IS)


def _comparisons() -> Iterator[Operation]:
    for type, share in COMPARABLE.items():
        x, weight = slot(type), share / 5
        for sign in COMPARISONS:
            yield op(T.BOOLEAN, f"{x} {sign} {x}", B.COMPARISON, weight=weight)
        for no in ("", "NOT "):
            yield op(T.BOOLEAN, f"{x} IS {no}NULL", B.IS, weight=weight / 2)
            yield op(T.BOOLEAN, f"{x} IS {no}DISTINCT FROM {x}", B.IS, weight=weight / 2)
            yield op(T.BOOLEAN, f"{x} {no}BETWEEN {x} AND {x}", B.MEMBERSHIP, weight=weight / 2)
    for sign in COMPARISONS:
        for left, right in _MIXED_COMPARISONS:
            yield op(T.BOOLEAN, f"{slot(left)} {sign} {slot(right)}", B.COMPARISON, weight=0.25)
        number = f"CAST({{0}} AS BIGINT) {sign} {{1}}"
        as_number = Adaptation("Text beside a number", number, number)
        yield op(T.BOOLEAN, f"{{NUMERAL}} {sign} {{INTEGER}}", B.COMPARISON, as_number, weight=0.2)
        for type in (T.DATE, T.TIMESTAMP, T.TIMESTAMPTZ):
            yield op(T.BOOLEAN, f"{slot(type)} {sign} '2026-01-01'", B.COMPARISON, weight=0.1)


def _conditionals() -> Iterator[Operation]:
    for type in (*COMPARABLE, T.LIST, T.STRUCT):
        x = slot(type)
        yield op(type, f"CASE WHEN {{BOOLEAN}} THEN {x} ELSE {x} END", weight=1.5)
        yield op(type, f"CASE WHEN {{BOOLEAN}} THEN {x} END")
        yield op(type, f"coalesce({x}, {x})", weight=1.5)
    for type in COMPARABLE:
        x = slot(type)
        branch = f"WHEN {{BOOLEAN}} THEN {x}"
        yield op(type, f"CASE {branch} {branch} ELSE NULL END", weight=0.4)
        yield op(type, f"CASE {{INTEGER}} WHEN {{INTEGER}} THEN {x} ELSE {x} END", weight=0.4)
        for function in ("nullif", "greatest", "least"):
            yield op(type, f"{function}({x}, {x})", weight=0.6)
    for type, other in [
        *((T.DECIMAL, T.INTEGER), (T.DECIMAL, T.POINT), (T.DOUBLE, T.INTEGER)),
        *((T.DOUBLE, T.POINT), (T.TIMESTAMP, T.DATE), (T.TIMESTAMPTZ, T.TIMESTAMP)),
    ]:
        yield op(type, f"coalesce({slot(type)}, {slot(other)})", weight=0.5)


def _exact_arithmetic() -> Iterator[Operation]:
    for result, left, right, weight in [
        (T.INTEGER, T.INTEGER, T.INTEGER, 4),
        *((T.DECIMAL, T.DECIMAL, other, 1) for other in (T.DECIMAL, T.INTEGER, T.POINT)),
        *((T.POINT, other, T.POINT, 1) for other in (T.INTEGER, T.POINT)),
    ]:
        for sign, binding in (("+", B.SUM), ("-", B.SUM), ("*", B.PRODUCT), ("%", B.PRODUCT)):
            yield op(
                result,
                f"{slot(left)} {sign} {slot(right)}",
                binding,
                weight=weight / 4 if sign == "%" else weight,
                unbounded=f"{{0}}::numeric {sign} {{1}}",
                is_fallible=sign == "%",
            )
    for divisor in ("{INTEGER}", "nullif({INTEGER}, 0)"):
        quotient = f"div({{0}}, {divisor.replace('INTEGER', '1')})"
        signature = "{INTEGER} / " + divisor
        yield op(T.INTEGER, signature, B.PRODUCT, unbounded=quotient, is_fallible=True)
    floats = _postgres("Division and averages", "{0}::float8 / {1}::float8")
    for divisor in ("{DECIMAL}", "{INTEGER}", "{POINT}"):
        yield op(T.INEXACT, "{DECIMAL} / " + divisor, B.PRODUCT, floats, is_fallible=True)
    yield op(T.INEXACT, "{INTEGER} / {POINT}", B.PRODUCT, floats, is_fallible=True)
    for type in (T.INTEGER, T.DECIMAL):
        yield op(type, f"-{slot(type)}", B.SIGN, unbounded="-{0}::numeric")
        yield op(type, f"abs({slot(type)})", unbounded="abs({0}::numeric)")
    for call in ("round({DECIMAL})", "round({DECIMAL}, 1)", "trunc({DECIMAL})"):
        yield op(T.DECIMAL, call, weight=0.6)
    yield op(T.DECIMAL, "floor({DECIMAL})", weight=0.5)
    yield op(T.DECIMAL, "ceil({DECIMAL})", weight=0.5)
    yield op(T.INEXACT, "round({POINT}, 1)")
    yield op(T.SMALL, "CAST(({INTEGER}) % 5 AS INT)")


def _float_arithmetic() -> Iterator[Operation]:
    for sign, binding in (("+", B.SUM), ("-", B.SUM), ("*", B.PRODUCT), ("/", B.PRODUCT)):
        share = 0.4 if sign == "/" else 1
        for right in (T.DOUBLE, T.INTEGER, T.POINT, T.REAL):
            signature = f"{{DOUBLE}} {sign} {slot(right)}"
            yield op(T.DOUBLE, signature, binding, weight=share * 0.6, is_fallible=True)
        yield op(T.REAL, f"{{REAL}} {sign} {{REAL}}", binding, weight=share, is_fallible=True)
    yield op(T.DOUBLE, "-{DOUBLE}", B.SIGN)
    for function in ("abs", "floor", "ceil", "trunc"):
        yield op(T.DOUBLE, function + "({DOUBLE})", weight=0.5)
    half_away = "CASE WHEN abs({0} - trunc({0})) = 0.5 THEN {0} + sign({0}) / 2 ELSE round({0}) END"
    yield op(T.DOUBLE, "round({DOUBLE})", B.CALL, _postgres("Rounding", half_away))
    yield op(
        T.INEXACT, "round({DOUBLE}, 1)", B.CALL, _postgres("Rounding", "round({0}::numeric, 1)")
    )
    yield op(T.DOUBLE, "sqrt(abs({DOUBLE}))", weight=0.5)
    for function in ("sqrt", "ln", "log10", "exp", "sin"):
        yield op(T.INEXACT, function + "({DOUBLE})", weight=0.4, is_fallible=True)
    yield op(T.INEXACT, "power({DOUBLE}, {SMALL})", is_fallible=True)


def _casts() -> Iterator[Operation]:
    for target in ("SMALLINT", "INT", "BIGINT"):
        for source in (T.INTEGER, T.DECIMAL, T.POINT):
            signature = f"CAST({slot(source)} AS {target})"
            yield op(T.INTEGER, signature, weight=0.3, unbounded="round({0}::numeric)")
        for source, weight in ((T.DOUBLE, 0.4), (T.REAL, 0.1), (T.NUMERAL, 0.2), (T.TEXT, 0.02)):
            yield op(
                T.INTEGER, f"CAST({slot(source)} AS {target})", weight=weight, is_fallible=True
            )
    yield op(T.INTEGER, "CAST({BOOLEAN} AS INT)", weight=0.5)
    for digits, scale in ((5, 1), (18, 4)):
        target = f"DECIMAL({digits}, {scale})"
        for source in (T.INTEGER, T.DECIMAL, T.POINT):
            signature = f"CAST({slot(source)} AS {target})"
            yield op(T.DECIMAL, signature, weight=0.6, unbounded=f"round({{0}}::numeric, {scale})")
        yield op(T.DECIMAL, f"CAST({{DOUBLE}} AS {target})", weight=0.4, is_fallible=True)
    for source in (T.INTEGER, T.DECIMAL, T.REAL, T.POINT, T.NUMERAL):
        yield op(T.DOUBLE, f"CAST({slot(source)} AS {_FLOAT})", weight=0.5)
    for source in (T.INTEGER, T.DOUBLE):
        yield op(T.REAL, f"CAST({slot(source)} AS REAL)", is_fallible=True)
    for source in (T.INTEGER, T.BOOLEAN, T.NUMERAL, T.DURATION):
        yield op(T.TEXT, f"CAST({slot(source)} AS VARCHAR)", weight=0.4)
    with_sign = r"regexp_replace(CAST({0} AS VARCHAR), '^(\d\d\d\d\d)', '+\1')"
    signed = Adaptation("A year after 9999", with_sign, with_sign)
    for source in (T.DATE, T.TIMESTAMP, T.TIMESTAMPTZ):
        yield op(T.TEXT, f"CAST({slot(source)} AS VARCHAR)", B.CALL, signed, weight=0.4)
    yield op(T.TEXT, "CAST(CAST({DECIMAL} AS DECIMAL(38, 3)) AS VARCHAR)", weight=0.4)
    # Text would show which of 0.0 and -0.0 a group or a minimum happened to keep.
    spelled_out = (
        "CASE WHEN abs({0}) >= 1e15 AND abs({0}) < 1e16"
        " THEN abs({0})::int8::text ELSE abs({0})::text END"
    )
    pointed = _postgres("A double as text", rf"regexp_replace({spelled_out}, '^(\d+)$', '\1.0')")
    yield op(T.TEXT, "CAST(abs({DOUBLE}) AS VARCHAR)", B.CALL, pointed, weight=0.4)
    times = (T.DATE, T.TIMESTAMP, T.TIMESTAMPTZ)
    for result in times:
        for source in times:
            if source is not result:
                yield op(result, f"CAST({slot(source)} AS {result.name})", weight=1.5)
        yield op(result, f"CAST(CAST({slot(result)} AS VARCHAR) AS {result.name})", weight=0.3)
        yield op(result, f"CAST('2026-03-01T23:30:00-05:00' AS {result.name})", weight=0.1)


def _text() -> Iterator[Operation]:
    yield op(T.TEXT, "{TEXT} || {TEXT}", B.CONCATENATION, weight=3)
    yield op(T.TEXT, "{TEXT} || {INTEGER}", B.CONCATENATION, weight=0.5)
    for function in ("upper", "lower"):
        unicode = _postgres("Letter case", f'({function}({{0}} COLLATE "und-x-icu") COLLATE "C")')
        yield op(T.TEXT, function + "({TEXT})", B.CALL, unicode)
    for call in (
        *("concat({TEXT}, {TEXT}, {INTEGER})", "concat_ws('-', {TEXT}, {TEXT})"),
        *("trim({TEXT})", "ltrim({TEXT})", "rtrim({TEXT}, 'ab')", "trim(BOTH 'a' FROM {TEXT})"),
        *("substr({TEXT}, {SMALL})", "substring({TEXT} FROM {SMALL} FOR 2)"),
        *("left({TEXT}, {SMALL})", "right({TEXT}, {SMALL})", "repeat({TEXT}, {SMALL})"),
        *("lpad({TEXT}, {SMALL}, 'xy')", "rpad({TEXT}, {SMALL}, '.')", "reverse({TEXT})"),
        *("replace({TEXT}, {TEXT}, {TEXT})", "translate({TEXT}, 'abé', 'x')", "md5({TEXT})"),
        *("split_part({TEXT}, ',', 2)", "split_part({TEXT}, 'b', -1)"),
        *("regexp_replace({TEXT}, {REGEX}, 'x')", "regexp_replace({TEXT}, '(a)(.)', '\\2', 'g')"),
    ):
        yield op(T.TEXT, call, weight=0.5)
    for call in ("length({TEXT})", "strpos({TEXT}, {TEXT})", "ascii({TEXT})"):
        yield op(T.INTEGER, call, weight=0.6)
    yield op(T.INTEGER, "position('a' IN ({TEXT}))", weight=0.3)
    yield op(T.BOOLEAN, "starts_with({TEXT}, {TEXT})")
    for no in ("", "NOT "):
        escaped = Adaptation("LIKE", duckdb=f"{{0}} {no}LIKE {{1}} ESCAPE '\\'")
        yield op(T.BOOLEAN, f"{{TEXT}} {no}LIKE {{PATTERN}}", B.MEMBERSHIP, escaped, weight=2)
        folded = Adaptation(
            "LIKE",
            duckdb=f"{{0}} {no}ILIKE {{1}} ESCAPE '\\'",
            postgres=f'{{0}} COLLATE "und-x-icu" {no}ILIKE {{1}} COLLATE "und-x-icu"',
        )
        yield op(T.BOOLEAN, f"{{TEXT}} {no}ILIKE {{PATTERN}}", B.MEMBERSHIP, folded, weight=0.5)
    anywhere = Adaptation("Regular expressions", duckdb="regexp_matches({0}, {1})")
    yield op(T.BOOLEAN, "{TEXT} ~ {REGEX}", B.CONCATENATION, anywhere)


def _time() -> Iterator[Operation]:
    for sign in "+-":
        yield op(T.DATE, f"{{DATE}} {sign} {{SMALL}}", B.SUM, weight=1.5)
        yield op(T.TIMESTAMP, f"{{DATE}} {sign} {{INTERVAL}}", B.SUM)
        for type in (T.TIMESTAMP, T.TIMESTAMPTZ):
            yield op(type, f"{slot(type)} {sign} {{INTERVAL}}", B.SUM, weight=1.5)
        yield op(T.TIMESTAMP, f"{{TIMESTAMP}} {sign} {{DURATION}}", B.SUM, weight=0.2)
    yield op(T.TIMESTAMP, "{TIMESTAMP} + {SMALL} * INTERVAL '1 day'", B.SUM, weight=0.3)
    yield op(T.INTEGER, "{DATE} - {DATE}", B.SUM)
    yield op(T.TIMESTAMP, "{TIMESTAMPTZ} AT TIME ZONE {ZONE}", B.ZONE, weight=2)
    yield op(T.TIMESTAMPTZ, "{TIMESTAMP} AT TIME ZONE {ZONE}", B.ZONE, weight=2)
    no_zone = _postgres("date_trunc", "date_trunc({0}, {1}::timestamp)")
    yield op(T.TIMESTAMP, "date_trunc({UNIT}, {DATE})", B.CALL, no_zone)
    for type in (T.TIMESTAMP, T.TIMESTAMPTZ):
        x = slot(type)
        yield op(type, f"date_trunc({{UNIT}}, {x})", weight=2.5)
        yield op(T.DURATION, f"{x} - {x}", B.SUM, weight=8)
        fraction = Adaptation("extract", duckdb="(extract(microseconds FROM {0}) / 1e6)")
        yield op(T.INEXACT, f"extract(second FROM {x})", B.CALL, fraction, weight=0.5)
    for type in (T.DATE, T.TIMESTAMP, T.TIMESTAMPTZ, T.DURATION):
        yield op(T.INEXACT, f"extract(epoch FROM {slot(type)})", weight=0.4)
    calendar = ["year", "quarter", "month", "week", "day", "dow", "isodow", "doy"]
    clock = [*calendar, "hour", "minute"]
    for type, fields in ((T.DATE, calendar), (T.TIMESTAMP, clock), (T.TIMESTAMPTZ, clock)):
        for field in fields:
            whole = _postgres("extract", f"CAST(extract({field} FROM {{0}}) AS INT)")
            yield op(T.INTEGER, f"extract({field} FROM {slot(type)})", B.CALL, whole, weight=0.15)
    for pattern, percents in (("YYYY-MM-DD", "%Y-%m-%d"), ("DD/MM HH24:MI:SS", "%d/%m %H:%M:%S")):
        strftime = Adaptation("to_char", duckdb=f"strftime({{0}}, '{percents}')")
        for type in (T.DATE, T.TIMESTAMP, T.TIMESTAMPTZ):
            yield op(T.TEXT, f"to_char({slot(type)}, '{pattern}')", B.CALL, strftime, weight=0.15)


def duckdbs(template: str) -> Adaptation:
    return _postgres("DuckDB's own SQL", template)


def _everyday() -> Iterator[Operation]:
    def call(result: T, signature: str, template: str, weight: float = 0.4) -> Operation:
        return op(result, signature, B.CALL, duckdbs(template), weight=weight)

    for type in (T.INTEGER, T.TEXT, T.DATE):
        x = slot(type)
        yield call(type, f"if({{BOOLEAN}}, {x}, {x})", "CASE WHEN {0} THEN {1} ELSE {2} END")
    first = (
        "CASE WHEN {0}::text IS NOT NULL THEN coalesce((regexp_match({0}, '(a+)(.)'))[2], '') END"
    )
    yield call(T.TEXT, "regexp_extract({TEXT}, '(a+)(.)', 2)", first)
    yield call(T.TEXT, "split({TEXT}, 'b')[2]", "(string_to_array({0}, 'b'))[2]")

    yield call(T.TIMESTAMP, "date_add({TIMESTAMP}, {INTERVAL})", "({0} + {1})")
    yield call(T.DATE, "date_add({DATE}, {SMALL})", "({0} + {1})")
    yield call(T.INEXACT, "epoch({TIMESTAMP})", "extract(epoch FROM {0})")
    yield call(T.INTEGER, "epoch_ms({TIMESTAMP})", "round(extract(epoch FROM {0}) * 1000)::int8")
    yield call(T.TIMESTAMP, "epoch_ms({SMALL})", "(TIMESTAMP 'epoch' + {0} * INTERVAL '1 ms')")
    for type in (T.DATE, T.TIMESTAMP):
        x = slot(type)
        month = "(extract(year FROM {%d}) * 12 + extract(month FROM {%d}))::int8"
        yield call(
            T.INTEGER, f"date_diff('month', {x}, {x})", f"({month % (1, 1)} - {month % (0, 0)})"
        )
        yield call(T.INTEGER, f"date_diff('day', {x}, {x})", "({1}::date - {0}::date)::int8")
        yield call(
            T.TEXT,
            f"strftime({x}, '%d.%m. %H:%M %f')",
            "to_char({0}::timestamp, 'DD.MM. HH24:MI US')",
        )
    again = "strptime(strftime({TIMESTAMP}, '%Y%m%d %H'), '%Y%m%d %H')"
    yield call(T.TIMESTAMP, again, "date_trunc('hour', {0})")
    for width in ("7 days", "50 minutes"):
        bucket = f"date_bin('{width}', {{0}}, '2000-01-03')"
        yield call(T.TIMESTAMP, f"time_bucket(INTERVAL '{width}', {{TIMESTAMP}})", bucket)

    yield call(T.TEXT, "CAST(to_json({LIST}) AS VARCHAR)", "to_json({0})::text")
    yield call(T.TEXT, "(to_json({STRUCT}) ->> 'w')", "(to_json({0}) ->> 'w')")
    yield call(T.TEXT, "json_extract_string(to_json({LIST}), '$[1]')", "(to_json({0}) ->> 1)")
    yield call(
        T.TEXT,
        "CAST(json_extract(to_json({STRUCT}), '/w') AS VARCHAR)",
        "(to_json({0}) -> 'w')::text",
    )
    yield call(T.INTEGER, """from_json(to_json({STRUCT}), '{{"n": "INT"}}')['n']""", "({0}).n")
    yield call(T.BOOLEAN, "json_valid({NUMERAL} || ']')", "({0} || ']' = '')")


def _nested() -> Iterator[Operation]:
    def spelled(template: str) -> Adaptation:
        return _postgres("Lists and structs", template)

    for type, field in ((T.INTEGER, "n"), (T.TEXT, "w")):
        for access in (f".{field}", f"['{field}']"):
            yield op(
                type, "{STRUCT}" + access, B.SUBSCRIPT, spelled(f"({{0}}).{field}"), weight=0.7
            )
    from_either_end = spelled("{0}[CASE WHEN {1} < 0 THEN cardinality({0}) + 1 ELSE 0 END + {1}]")
    yield op(T.INTEGER, "{LIST}[{SMALL}]", B.SUBSCRIPT, from_either_end, weight=1.5)
    yield op(T.INTEGER, "array_length({LIST})", B.CALL, spelled("cardinality({0})"), weight=0.5)
    yield op(T.BOOLEAN, "{INTEGER} = ANY({LIST})", B.COMPARISON, weight=0.7)
    yield op(T.BOOLEAN, "{LIST} IS NULL", B.IS, weight=0.5)
    yield op(T.BOOLEAN, "{STRUCT} IS NULL", B.IS, spelled("num_nulls({0}) = 1"), weight=0.5)
    yield op(T.LIST, "[{INTEGER}, {INTEGER}]", B.CALL, spelled("ARRAY[{0}, {1}]"))
    pair = "{{'n': CAST({INTEGER} AS INT), 'w': {TEXT}}}"
    yield op(T.STRUCT, pair, B.CALL, spelled("CAST(ROW({0}, {1}) AS pair)"))


SCALARS = Catalog(
    *(*_logic(), *_comparisons(), *_conditionals(), *_exact_arithmetic(), *_float_arithmetic()),
    *(*_casts(), *_text(), *_time(), *_everyday(), *_nested()),
)
