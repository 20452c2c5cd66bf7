"""The base of all settings models, and the description from which front ends build their options."""

import difflib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rltv_fiji.errors import InputError


def option(
    default: Any, label: str, help: str, *,
    advanced: bool = False, name: str | None = None, automatic: bool = False, folder: bool = False,
) -> Any:  # fmt: skip
    """Declare a field of a settings model. The default `...` makes it required; `Option` has the rest."""
    traits: dict[str, Any] = {"advanced": advanced, "automatic": automatic, "folder": folder}
    return Field(default, title=label, description=help, alias=name, json_schema_extra=traits)


Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=1)]


@dataclass(frozen=True)
class ImageInput:
    """An image that a command takes: a file, an array or a window. The first is Fiji's current image."""

    name: str
    label: str
    help: str
    required: bool = True
    many: bool = False  # the command gets a list


@dataclass(frozen=True)
class Option:
    """One field as a front end needs it. Values may go back to `Settings.build` as text."""

    field: str  # the attribute and Python keyword
    name: str  # in macros and settings files; with dashes on the command line
    label: str
    help: str
    kind: type  # bool, int, float, str or Path
    count: Literal["one", "many", "zyx"]  # "many" is a list, or one value for each channel
    choices: tuple[str, ...]
    default: Any  # None means automatic, or taken from the file
    required: bool
    advanced: bool  # front ends show it apart from the main options
    automatic: bool  # if left out, it is chosen by analysing the image
    folder: bool  # the path may name a folder as well as a file


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, populate_by_name=True, allow_inf_nan=False, defer_build=True
    )
    inputs: ClassVar[tuple[ImageInput, ...]] = ()
    positional: ClassVar[tuple[str, ...]] = ()  # options that Python also takes by place, after the images

    @classmethod
    def build(cls, values: Mapping[str, Any]) -> Self:
        """Validate values given by field or option name, or raise one plain sentence."""
        options = {key: option for option in cls.options() for key in (option.name, option.field)}
        known = {
            options[name].field: _plain(v, options[name]) for name, v in values.items() if name in options
        }
        try:
            return cls.model_validate(known | {name: v for name, v in values.items() if name not in options})
        except ValidationError as error:
            raise InputError(cls._explain(error)) from None

    @classmethod
    def options(cls) -> list[Option]:
        """Describe the model's own fields first, then those it inherits."""
        return list(cls._described())

    @classmethod
    @cache
    def _described(cls) -> list[Option]:
        names = [name for base in cls.__mro__ for name in vars(base).get("__annotations__", ())]
        ordered = dict.fromkeys(name for name in (*names, *cls.model_fields) if name in cls.model_fields)
        return [_describe(name, cls.model_fields[name]) for name in ordered]

    def changed(self) -> dict[str, Any]:
        """Return the values that differ from the defaults, by option name."""
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)

    def replace(self, **values: Any) -> Self:
        return self.build(self.model_dump(exclude_defaults=True) | values)

    def of_channel(self, field: str, channel: int, channel_count: int) -> Any:
        """Return a channel's value of a field that holds one value for all channels, or one for each."""
        value = getattr(self, field)
        if not isinstance(value, tuple):
            return value
        if len(value) not in (1, channel_count):
            raise InputError(
                f"The option '{self._name_of(field)}' has {len(value)} values but the image has "
                f"{channel_count} channel(s); give one value, or one for each channel."
            )
        return value[channel % len(value)]

    @classmethod
    def _name_of(cls, field: str) -> str:
        return next((option.name for option in cls.options() if option.field == field), field)

    @classmethod
    def _explain(cls, error: ValidationError) -> str:
        problems = error.errors()
        # A mistyped name explains a missing one. Of a union's branches, "wrong kind of value" helps least.
        problem = min(problems, key=lambda p: (p["type"] != "extra_forbidden", p["type"].endswith("_type")))
        reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
        if not problem["loc"]:
            return f"{reason}."
        name = cls._name_of(str(problem["loc"][0]))
        if problem["type"] == "extra_forbidden":
            close = difflib.get_close_matches(name, [option.name for option in cls.options()], n=1)
            return f"There is no option '{name}'" + (f"; did you mean '{close[0]}'?" if close else ".")
        if problem["type"] == "missing":
            return f"The option '{name}' needs {'more values' if problem['loc'][1:] else 'a value'}."
        return f"The option '{name}' cannot be {problem['input']!r}: {reason[0].lower()}{reason[1:]}."


def _plain(value: Any, option: Option) -> Any:
    """Convert NumPy's values to Python's, and accept a choice typed as RLTV, or as 16 for '16'."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return str(value).lower() if option.choices and isinstance(value, str | int) else value


def _describe(field: str, info: Any) -> Option:
    parts = list(_parts(info.annotation))
    tuples = [get_args(part) for part in parts if get_origin(part) is tuple]
    choices = [choice for part in parts if get_origin(part) is Literal for choice in get_args(part)]
    return Option(
        field=field,
        name=info.alias or field,
        label=info.title,
        help=info.description,
        kind=next((kind for kind in (bool, float, int, Path) if kind in parts), str),
        count="one" if not tuples else "many" if tuples[0][-1] is ... else "zyx",
        choices=tuple(dict.fromkeys(choices)),
        default=None if info.is_required() else info.default,
        required=info.is_required(),
        **info.json_schema_extra,
    )


def _parts(annotation: Any) -> Iterator[Any]:
    """Yield a type annotation and every type inside it."""
    yield annotation
    arguments = get_args(annotation)
    for inner in arguments[:1] if get_origin(annotation) is Annotated else arguments:
        yield from _parts(inner)
