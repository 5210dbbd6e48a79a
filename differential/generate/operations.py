"""An operator or a function with the types of its arguments."""

import re
from dataclasses import dataclass
from random import Random

from differential.dialect import Adaptation
from differential.tree import Binding, Form, Type


@dataclass(frozen=True)
class Operation:
    form: Form
    arguments: tuple[Type, ...]
    weight: float


def operation(
    result: Type,
    signature: str,
    binding: Binding = Binding.CALL,
    adaptation: Adaptation | None = None,
    *,
    weight: float = 1,
    unbounded: str | None = None,
    is_fallible: bool = False,
) -> Operation:
    """Reads a signature such as `left({TEXT}, {SMALL})`. In it, `{0}` repeats an argument."""
    arguments: list[Type] = []

    def numbered(slot: re.Match[str]) -> str:
        arguments.append(Type[slot[1]])
        return f"{{{len(arguments) - 1}}}"

    template = re.sub(r"\{([A-Z]+)\}", numbered, signature)
    form = Form(result, template, binding, adaptation, unbounded, is_fallible)
    return Operation(form, tuple(arguments), weight)


def slot(type: Type) -> str:
    return f"{{{type.name}}}"


class Catalog:
    """Operations by the type of their result."""

    def __init__(self, *operations: Operation) -> None:
        self._giving: dict[object, list[Operation]] = {}
        for entry in operations:
            self._giving.setdefault(entry.form.kind, []).append(entry)

    def __contains__(self, type: Type) -> bool:
        return type in self._giving

    def giving(self, type: Type) -> list[Operation]:
        return self._giving[type]

    def choose(self, random: Random, type: Type) -> Operation:
        entries = self.giving(type)
        return random.choices(entries, [entry.weight for entry in entries])[0]
