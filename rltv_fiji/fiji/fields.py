"""One option of the table as a field of a dialog, and the help page for all of them."""

import html
from collections.abc import Iterable
from pathlib import Path

from rltv_fiji.commands.table import Command
from rltv_fiji.fiji.form import Form
from rltv_fiji.fiji.macro_options import to_texts
from rltv_fiji.settings.base import ImageInput, Option

PATH_SEPARATOR = " | "


def default_text(option: Option) -> str:
    return PATH_SEPARATOR.join(to_texts(option.default, option))


def add_field(form: Form, option: Option, value: str) -> None:
    if option.kind is bool:
        form.checkbox(option.name, option.label, value)
    elif option.choices:
        items = {"": "(choose)" if option.required else "(not set)"} if option.default is None else {}
        form.choice(option.name, option.label, items | {c: c for c in (*option.choices, value) if c}, value)
    elif option.kind is Path:
        kinds = [kind for kind in ("File", "Folder") if kind.lower() in option.help.lower()]
        form.path(option.name, option.label, value, kinds or ["File"])
    else:
        form.text(option.name, option.label, value)


def field_texts(option: Option, value: str) -> list[str]:
    """What a field adds to a macro's options: nothing where it is empty or holds the default."""
    if value in ("", default_text(option)):
        return []
    many = option.kind is Path and option.count == "many"
    return [path.strip() for path in value.split(PATH_SEPARATOR)] if many else [value]


def help_page(command: Command, described: Iterable[Option | ImageInput]) -> str:
    rows = "".join(
        f"<tr valign=top><td><b>{html.escape(item.label)}</b></td><td>{html.escape(item.help)}</td>"
        f"<td><tt>{item.name}</tt></td></tr>"
        for item in described
    )
    return (
        f"<html><h2>{html.escape(command.title)}</h2><p>{html.escape(command.summary)} An empty field is "
        "automatic, or taken from the image. Separate the values of a list with commas.</p>"
        "<table width=720><tr><th align=left>Field<th align=left>Meaning<th align=left>In macros</tr>"
        f"{rows}</table>"
    )
