"""Write docs/options.md from the table of commands: python -m docs.make_options"""

from pathlib import Path

from rltv_fiji.cli.parser import TERMINAL, TOOLS
from rltv_fiji.commands.table import COMMANDS
from rltv_fiji.settings.files import WriteOptions

PAGE = Path(__file__).with_name("options.md")
INTRODUCTION = """# Options

`python -m docs.make_options` writes this page from the table of commands.

An option has the name shown here in macros and settings files. In a terminal it has dashes, as in `--voxel-
size`. In Python it is a keyword, with the name in brackets where that differs. A list gives one value for
each channel, unless its help says otherwise: repeat the option in a terminal. Lengths are in micrometres,
wavelengths in nanometres, and axes in Z, Y, X order.
"""


def row(option):
    name = f"`{option.name}`" + (f" (`{option.field}`)" if option.field != option.name else "")
    kind = ", ".join(option.choices) or {bool: "switch", int: "integer", float: "number", Path: "path"}.get(
        option.kind, "text"
    )
    count = {"one": "", "many": ", or a list", "zyx": ", for Z, Y and X"}[option.count]
    default = (
        "required"
        if option.required
        else ""
        if option.default is None or option.kind is bool
        else option.default
    )
    return f"| {name} | {kind}{count} | {default} | {option.help} |"


def table(rows):
    return ["| option | value | default | meaning |", "|---|---|---|---|", *rows, ""]


def page():
    lines, shared = [INTRODUCTION], COMMANDS["deconvolve"].settings.options()
    for command in COMMANDS.values():
        terminal = [name for name, other in TERMINAL.items() if other.settings is command.settings]
        calls = [f"`rltv-fiji {name}`" for name in terminal] + [
            f"`rltv_fiji.{command.python_name}`",
            f"*{command.title}*",
        ]
        options = command.settings.options()
        known = [] if command.name == "deconvolve" else [option for option in options if option in shared]
        lines += [f"## {command.name}", "", f"{command.summary} {', '.join(calls)} in Fiji.", ""]
        rows = [
            f"| `{image.name}` | image{', or a list' * image.many} | "
            f"{'required' * image.required} | {image.help} |"
            for image in command.settings.inputs
        ]
        lines += table(rows + [row(option) for option in options if option not in known])
        if known:
            lines += [f"As for deconvolve: {', '.join(f'`{option.name}`' for option in known)}.", ""]
    lines += ["## Writing files", "", "For every command in a terminal, and for `rltv_fiji.save`.", ""]
    lines += table(map(row, WriteOptions.options()))
    lines += ["## Only in a terminal", "", "| command | what it does |", "|---|---|"]
    return "\n".join([*lines, *(f"| `rltv-fiji {name}` | {tool[0]} |" for name, tool in TOOLS.items()), ""])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
