"""The command line."""

import re
import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

import clq

# argparse would take these for clusters of one-letter options.
_BUILD_FLAG = re.compile(r"-(clq?-.*|W.+|w|g|O\d)")
_BUILD_FLAGS_HELP = "The build options -cl-*, -clq-*, -W* and -w may also be given as they are."


def parse(words: Sequence[str]) -> Namespace:
    parser = _parser()
    builds = bool(words) and words[0] in ("build", "inspect")
    arguments = parser.parse_args(_with_options_joined(words) if builds else words)
    if builds:
        macros = (f"-D{macro}" for macro in arguments.macros)
        folders = (f"-I{folder}" for folder in arguments.folders)
        arguments.options = " ".join([shlex.join([*macros, *folders]), *arguments.options])
    return arguments


def _with_options_joined(words: Sequence[str]) -> list[str]:
    joined, rest = [], iter(words)
    for word in rest:
        if word == "--":
            joined += [word, *rest]
        elif word == "--options":
            joined.append(f"--options={next(rest, '')}")
        else:
            joined.append(f"--options={shlex.quote(word)}" if _BUILD_FLAG.fullmatch(word) else word)
    return joined


def _parser() -> ArgumentParser:
    parser = ArgumentParser(prog="clq", description="Check, build and inspect OpenCL C kernels.")
    parser.add_argument("--version", action="version", version=f"clq {clq.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.add_argument("--json", action="store_true", help="print JSON, for a script")
        return added

    command("devices", "list the devices, and say why a kind of device is missing")

    build = command("build", "check each file as a program of its own, or link the files into a binary")
    build.add_argument("files", nargs="+", type=Path, metavar="FILE", help="a source, or a binary")
    build.add_argument("-o", "--output", type=Path, metavar="BINARY", help="link the files, and save that")
    kind = build.add_mutually_exclusive_group()
    kind.add_argument("--link", action="store_true", help="check the files as one program, without saving it")
    kind.add_argument("-c", "--compile", action="store_true", help="make objects, which are linked later")
    kind.add_argument("--library", action="store_true", help="link the files into a library")
    _add_build_options(build)

    inspect = command("inspect", "show the kernels of a file: signatures, vectorization and resources")
    inspect.add_argument("file", type=Path, metavar="FILE", help="a source, or a binary")
    inspect.add_argument("-k", "--kernel", action="append", metavar="NAME", help="show only these kernels")
    inspect.add_argument("-S", "--assembly", "--asm", action="store_true", help="show the assembly too")
    _add_build_options(inspect)

    cache = command("cache", "show or clear the build cache")
    cache.add_argument("action", nargs="?", choices=["show", "clear"], default="show")
    return parser


def _add_build_options(parser: ArgumentParser) -> None:
    parser.epilog = _BUILD_FLAGS_HELP
    parser.add_argument("--device", metavar="SPEC", help="default: a binary's own, $CLQ_DEVICE, or cpu")
    for flag, name, placeholder, meaning in (
        ("-D", "macros", "NAME[=VALUE]", "define a macro"),
        ("-I", "folders", "FOLDER", "search this folder for headers"),
        ("--options", "options", "TEXT", "more build options, as --options '-cl-std=CL3.0 -Werror'"),
    ):
        parser.add_argument(flag, dest=name, action="append", default=[], metavar=placeholder, help=meaning)
