"""The option text of `run(...)`: `name=value`, `name=[a value with spaces]`, and a bare name for a switch.

ImageJ's own parser finds `iterations` inside `max_iterations` and cannot tell of an unknown name.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rltv_fiji.errors import InputError
from rltv_fiji.settings.base import Option

Texts = dict[str, list[str]]
"""Each option's values as typed. A name is repeated to give several files or images."""

_NAME = re.compile(r"\s*([^\s=]+)(\s*=\s*(?=[\['])|=)?")
_QUOTED = re.compile(r"'((?:[^']|'')*)'(?=\s|$)")
_BARE = re.compile(r"\S+")
_DECIMAL_COMMA = re.compile(r"\d,\d+(e-?\d+)?|\d+,0\d+")
_LONGEST_RANGE = 100_000


def parse(text: str, variable: Callable[[str], str | None] = lambda name: None) -> Texts:
    """Split option text by name. `variable` looks up a macro's variable, for the form `name=&variable`."""
    texts: Texts = {}
    value: str | None
    text, place = text.rstrip(), 0
    while match := _NAME.match(text, place):
        name, place = match[1].lower().replace("-", "_"), match.end()
        if not match[2]:
            value = "true"
        elif text.startswith("[", place):
            end = _closing_bracket(text, place, name)
            value, place = text[place + 1 : end], end + 1
        elif in_quotes := _QUOTED.match(text, place):
            value, place = in_quotes[1].replace("''", "'"), in_quotes.end()
        elif bare := _BARE.match(text, place):
            value, place = variable(bare[0][1:]) if bare[0].startswith("&") else bare[0], bare.end()
        else:
            value = ""
        if value is None:
            raise InputError(f"The option '{name}' names a variable that the macro does not have.")
        texts.setdefault(name, []).append(value)
    if place < len(text):
        raise InputError(f"The options cannot be read from '{text[place:].strip()}' on; write name=value.")
    return texts


def compose(texts: Mapping[str, Sequence[str]]) -> str:
    """Join options into the text that `parse` reads back."""
    return " ".join(_pair(name, value) for name, values in texts.items() for value in values)


def run_line(title: str, options: str, script: bool = False, with_image: bool = True) -> str:
    """Return a line for the Recorder, in the macro language or for its script languages."""
    call = ("IJ.run(imp, " if with_image else "IJ.run(") if script else "run("
    return f"{call}{quoted(title)}, {quoted(options)});\n"


def quoted(words: str) -> str:
    """Return text as a string literal of the macro language."""
    escaped = words.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("\r", "\\r")
    return f'"{escaped}"'


def to_values(texts: Texts, options: Iterable[Option]) -> dict[str, Any]:
    """Convert texts to the values that `Settings.build` takes. It is left to refuse unknown names."""
    known = {name: option for option in options for name in (option.field, option.name)}
    values: dict[str, Any] = {}
    for name, given in texts.items():
        option = known.get(name)
        if option is None:
            values[name] = given[0]
        elif option.kind is Path and option.count == "many":
            values[option.name] = tuple(given)
        elif len(given) > 1 or option.name in values:
            raise InputError(f"The option '{name}' is given twice.")
        else:
            values[option.name] = _value(option, given[0])
    return values


def to_texts(value: Any, option: Option) -> list[str]:
    """Return a value as a user would type it. Numbers keep all their digits."""
    items = [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
    words = [str(item).lower() if isinstance(item, bool) else str(item) for item in items]
    if option.kind is float:
        words = [word.removesuffix(".0") for word in words]
    return words if option.kind is Path or not words else [", ".join(words)]


def _value(option: Option, typed: str) -> Any:
    if option.kind is Path:
        return typed
    typed = typed.strip()
    if typed.lower() in ("", "auto") and option.default is None and "auto" not in option.choices:
        return None
    if option.choices:
        typed = typed.lower()
    if option.kind is float and _DECIMAL_COMMA.fullmatch(typed):
        raise InputError(
            f"The option '{option.name}' is {typed}: write {typed.replace(',', '.')} for one number, "
            f"or [{typed.replace(',', ', ')}] for two."
        )
    if option.count == "one":
        return typed
    return tuple(number for item in re.split(r"\s*[,;]\s*|\s+", typed) for number in _expand(item, option))


def _expand(item: str, option: Option) -> Iterable[Any]:
    """Expand a range such as 2-4, as in ImageJ's own dialogs."""
    ends = re.fullmatch(r"(\d+)-(\d+)", item) if option.kind is int else None
    if ends and 0 <= int(ends[2]) - int(ends[1]) < _LONGEST_RANGE:
        return range(int(ends[1]), int(ends[2]) + 1)
    return [item]


def _closing_bracket(text: str, start: int, name: str) -> int:
    """Find the bracket that balances the one at `start`, or failing that the first that can end a value."""
    ends = [match.start() for match in re.finditer(r"\](?=\s|$)", text) if match.start() > start]
    if not ends:
        raise InputError(f"The value of the option '{name}' has no closing ].")
    balanced = (end for end in ends if text.count("[", start, end) == text.count("]", start, end + 1))
    before_option = (end for end in ends if re.match(r"\s*$|\s+\w+=", text[end + 1 :]))
    return next(balanced, next(before_option, ends[0]))


def _pair(name: str, value: str) -> str:
    if value == "true":
        return name
    if re.fullmatch(r"[\w.+-]+", value):
        return f"{name}={value}"
    depths = [value.count("[", 0, end) - value.count("]", 0, end) for end in range(len(value) + 1)]
    if min(depths) == 0 == depths[-1]:
        return f"{name}=[{value}]"
    return "{}='{}'".format(name, value.replace("'", "''"))
