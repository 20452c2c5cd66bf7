"""The command line, derived from the table of commands. Only the command that is named gets loaded."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NoReturn

from rltv_fiji.commands.table import COMMANDS, Command
from rltv_fiji.errors import InputError
from rltv_fiji.version import __version__

if TYPE_CHECKING:
    from rltv_fiji.settings.base import Option

# The terminal's deconvolve goes from file to file, which in the table is the command batch.
TERMINAL = {name: command for name, command in COMMANDS.items() if name != "batch"} | {
    "deconvolve": replace(
        COMMANDS["batch"],
        name="deconvolve",
        summary="Restore images, or folders of them, with a measured or a modelled PSF.",
    )
}
_FOLDER: dict[str, Any] = {"type": Path, "metavar": "DIR", "help": "The folder of Fiji or ImageJ."}
# The commands that only a terminal has: name -> summary, function, and the arguments as argparse takes them.
TOOLS: dict[str, tuple[str, str, dict[str, dict[str, Any]]]] = {
    "demo": ("Deconvolve a generated phantom, and draw it before and after.", "cli.demo:demo", {
        "-o --output": _FOLDER | {"default": "rltv-demo", "help": "Where to write."},
        "--overwrite": {"action": "store_true", "help": "Replace output files that exist."},
    }),
    "gui": ("Start Fiji, or plain ImageJ, with the RL-TV menu.", "fiji.setup.launch:gui", {
        "--fiji": _FOLDER,
    }),
    "macro": ("Run an ImageJ macro with the RL-TV commands.", "fiji.setup.launch:macro", {
        "file": {"type": Path, "help": "The macro."},
        "argument": {"nargs": "?", "default": "", "help": "What getArgument() returns."},
        "--fiji": _FOLDER,
    }),
    "install": ("Add the RL-TV menu to a Fiji that is started by double-click.",
                "fiji.setup.install:install", {
        "directory": _FOLDER | {"nargs": "?"},
        "--undo": {"action": "store_true", "help": "Remove the menu again."},
    }),
    "doctor": ("Say what was found of Java, Fiji, threads and memory.", "fiji.setup.doctor:doctor", {}),
}  # fmt: skip


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}; see '{self.prog} --help'.")


def parse(argv: Sequence[str]) -> tuple[Callable[..., int | None], dict[str, Any]]:
    """Return the function that the command line asks for, and its keyword arguments."""
    name = next((n for n in (*TERMINAL, *TOOLS) if n.split() == list(argv[: len(n.split())])), None)
    if name is None:
        _exit_with_overview(argv)
    rest = argv[len(name.split()) :]
    if name in TERMINAL:
        arguments = vars(_command_parser(TERMINAL[name]).parse_intermixed_args(rest))
        return partial(resolve_name("rltv_fiji.cli.run:run"), TERMINAL[name]), arguments
    summary, function, declared = TOOLS[name]
    parser = _Parser(prog=f"rltv-fiji {name}", description=summary, allow_abbrev=False)
    for flags, details in declared.items():
        parser.add_argument(*flags.split(), **details)
    arguments = vars(parser.parse_intermixed_args(rest))
    return resolve_name(f"rltv_fiji.{function}"), arguments


def _command_parser(command: Command) -> argparse.ArgumentParser:
    """The parser leaves values as text for the settings to validate, and omits options that are not given."""
    from rltv_fiji.settings.files import WriteOptions

    options = {option.field: option for option in command.settings.options() + WriteOptions.options()}
    sources, output = options.pop("sources", None), options.pop("output", None)
    usage = "IMAGE... " if sources else ""
    for first in command.settings.inputs[:1]:
        name = first.name.upper() + ("..." if first.many else "")
        usage = f"{name} " if first.required else f"[{name}] "
    parser = _Parser(
        prog=f"rltv-fiji {command.name}",
        usage=f"%(prog)s {usage}[options]",
        description=command.summary,
        allow_abbrev=False,
        argument_default=argparse.SUPPRESS,
    )
    if sources:
        parser.add_argument("sources", nargs="*", default=None, metavar="IMAGE", help=_help(sources.help))
    for index, wanted in enumerate(command.settings.inputs):
        details: dict[str, Any] = {"metavar": wanted.name.upper(), "help": _help(wanted.help)}
        if index:
            parser.add_argument(f"--{wanted.name}", action="append" if wanted.many else "store", **details)
        else:
            parser.add_argument(wanted.name, nargs="*" if wanted.many else "?", default=None, **details)
    where = output.help if output else "The result's file; tables and plots go beside it."
    parser.add_argument("-o", "--output", metavar="OUT", help=where)
    parser.add_argument(
        "--settings", metavar="FILE", help="A settings file. Options given here replace its values."
    )
    parser.add_argument("-q", "--quiet", action="store_true", help="Show only warnings and errors.")
    advanced = parser.add_argument_group("advanced options")
    for option in options.values():
        group = advanced if option.advanced else parser
        group.add_argument("--" + option.name.replace("_", "-"), dest=option.field, **_details(option))
    return parser


def _details(option: "Option") -> dict[str, Any]:
    if option.kind is bool:
        return {"action": argparse.BooleanOptionalAction, "help": _help(option.help)}
    default = "" if option.default in (None, ()) else f" Default: {option.default}."
    if option.count == "zyx":
        return {"nargs": 3, "metavar": ("Z", "Y", "X"), "help": _help(option.help + default)}
    repeat = " Repeat the option for a list." if option.count == "many" else ""
    return {
        "action": "append" if repeat else "store",
        "metavar": "|".join(option.choices) or {int: "N", float: "X", Path: "PATH"}.get(option.kind, "TEXT"),
        "help": _help(option.help + repeat + default),
    }


def _help(text: str) -> str:
    return text.replace("%", "%%")


def _exit_with_overview(argv: Sequence[str]) -> NoReturn:
    """List all commands, or the group that `argv` begins with, such as psf; or refuse an unknown one."""
    summaries = {name: c.summary for name, c in TERMINAL.items()} | {name: t[0] for name, t in TOOLS.items()}
    group = f"{argv[0]} " if argv and any(name.startswith(f"{argv[0]} ") for name in summaries) else ""
    listed = {name.removeprefix(group): text for name, text in summaries.items() if name.startswith(group)}
    heading = "commands:" if group else "Deconvolution for 3D fluorescence microscopy.\n\ncommands:"
    parser = _Parser(
        prog=f"rltv-fiji {group}".strip(),
        usage="%(prog)s COMMAND [options]",
        description="\n".join([heading, *(f"  {name:13}{summary}" for name, summary in listed.items())]),
        epilog="'%(prog)s COMMAND --help' lists a command's options.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"rltv-fiji {__version__}")
    words = parser.parse_known_args((argv[1:] if group else argv) or ["--help"])[1]
    if words == [] or words[0].startswith("-"):
        parser.error("the command must come first")
    parser.error(f"there is no command '{group}{words[0]}'")
