"""Constants, as people write them. They come from the values that the tables hold."""

from random import Random

from differential.generate import columns
from differential.generate.columns import quoted
from differential.generate.tables import ZONES
from differential.tree import Binding, Form, Phrase, Type

_COLUMNS = {column.type: column for column in (*columns.DATA, columns.BIGINT, columns.PRICE)}
_SPANS = ["1 day", "2 days", "30 hours", "90 minutes", "1 second", "400 days"]
_WORDS = {
    Type.POINT: ["0.1", "0.2", "0.3", "0.5", "1.0", "1.25", "1.3", "2.5", "-2.5", "99.99"],
    Type.INEXACT: ["0.5"],
    Type.SMALL: ["1", "2", "3", "0", "5", "-1", "-2"],
    Type.PATTERN: [quoted(text) for text in ("a%", "%b", "%a%", "_", "a_", "%", "", "ab", "é%")]
    + [quoted(text) for text in ("_t_", "a%c", "A%", "%\\%", "a\\_b")],
    Type.REGEX: [quoted(text) for text in ("a", "^a", "b$", "[a-c]+", "a|b", "^.$", "^ab$", ".*")],
    Type.SPAN: [f"INTERVAL '{text}'" for text in _SPANS],
    Type.DURATION: ["(TIMESTAMP '2026-01-03 01:00:00' - TIMESTAMP '2026-01-01 00:00:00')"],
    Type.INTERVAL: [f"INTERVAL '{text}'" for text in (*_SPANS, "1 month", "1 year", "-3 months")]
    + ["INTERVAL '1' DAY", "INTERVAL '1 month 2 days 3 hours'"],
    Type.UNIT: [quoted(text) for text in ("year", "quarter", "month", "week", "day", "hour")],
    Type.ZONE: [quoted(zone) for zone in ("UTC", *ZONES)],
}


def random_literal(random: Random, type: Type) -> Phrase:
    if type in _WORDS:
        return _word(type, random.choice(_WORDS[type]))
    column, luck = _COLUMNS[type], random.random()
    if luck < 0.04:
        return column.literal(None)
    is_extreme = luck < 0.07 and column.extreme
    return _literal(type, random.choice(column.extreme if is_extreme else column.ordinary))


def plain_literals(type: Type) -> list[Phrase]:
    """What an expression is shrunk to."""
    if type in _WORDS:
        return [_word(type, _WORDS[type][0])]
    column = _COLUMNS[type]
    values = [True, False] if type is Type.BOOLEAN else column.ordinary[3:4] or column.ordinary
    return [*(_literal(type, value) for value in values), column.literal(None)]


def _literal(type: Type, value: object) -> Phrase:
    match type:
        case Type.BOOLEAN | Type.INTEGER:
            return _word(type, str(value).lower())
        case Type.TEXT | Type.NUMERAL:
            return _word(type, quoted(value))
        case Type.DATE | Type.TIMESTAMP | Type.TIMESTAMPTZ:
            return _word(type, f"{type.name} {quoted(value)}")
    return _COLUMNS[type].literal(value)


def _word(type: Type, text: str) -> Phrase:
    return Form(type, text, Binding.SIGN if text.startswith("-") else Binding.NAME)()
