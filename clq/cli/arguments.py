"""The command line."""

import os
import re
import shlex
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import clq
from clq.compiler.debugging import PRINT_POINTS

# argparse would take these for clusters of one-letter options.
_BUILD_FLAG = re.compile(r"-(clq?-.*|W.+|w|g|O\d)")
_BUILD_FLAGS_HELP = "The build options -cl-*, -clq-*, -W* and -w may also be given as they are."


def parse(words: Sequence[str]) -> Namespace:
    parser, builders = _parsers()
    if words and words[0] == "run":
        return _parse_run(builders["run"], words[1:])
    if not words or words[0] not in builders:
        return parser.parse_args(words)
    # As with a C compiler, files and options come in any order. Only a parser without commands allows that.
    arguments = builders[words[0]].parse_intermixed_args(list(_for_argparse(words[1:])))
    arguments.command, arguments.options = words[0], " ".join(arguments.options)
    return arguments


def _parse_run(parser: ArgumentParser, words: Sequence[str]) -> Namespace:
    """The command's words pass as they are. It starts after `--`, or at the first word that is no flag."""
    own, rest = [], iter(words)
    while (word := next(rest, "--")) != "--" and word.startswith("-"):
        value = next(rest, None) if word in ("--device", "--options", "--trace") else None
        own.append(word if value is None else f"{word}={value}")
    arguments = parser.parse_args(own)
    arguments.command, arguments.words = "run", [*[word] * (word != "--"), *rest]
    if not arguments.words:
        parser.error("a command is required, as in: clq run -- python app.py")
    return arguments


def _for_argparse(words: Sequence[str]) -> Iterator[str]:
    """Spells the words that start with a dash, but are none of its options, so that it takes them."""
    rest = iter(words)
    for word in rest:
        if word == "--":
            yield from (os.path.join(os.curdir, name) for name in rest)
        elif word == "--options" and (text := next(rest, None)) is not None:
            yield f"--options={text}"
        else:
            yield f"--options={shlex.quote(word)}" if _BUILD_FLAG.fullmatch(word) else word


def _parsers() -> tuple[ArgumentParser, dict[str, ArgumentParser]]:
    """The whole command's, and those of the commands that take build options."""
    parser = ArgumentParser(prog="clq", description="Run OpenCL programs; check, build and inspect kernels.")
    parser.add_argument("--version", action="version", version=f"clq {clq.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.add_argument("--json", action="store_true", help="print JSON, for a script")
        return added

    summary = "run an OpenCL program, with clq as its only platform"
    usage = "%(prog)s [options] -- COMMAND..."
    run = commands.add_parser("run", help=summary, description=summary, usage=usage, allow_abbrev=False)
    run.add_argument("--device", metavar="SPEC", help="default: $CLQ_DEVICE, or cpu")
    run.add_argument("--as-gpu", action="store_true", help="have the device say that it is a GPU")
    run.add_argument("--sanitize", action="store_true", help="add -clq-sanitize to every build")
    run.add_argument(
        "--options", action="append", default=[], metavar="TEXT", help="add these to every build"
    )
    run.add_argument("--trace", type=Path, metavar="FILE", help="write a Chrome trace of all commands")
    run.add_argument("--quiet", action="store_true", help="keep the errors' sentences off standard error")

    summary = "register clq beside the other OpenCL drivers"
    driver = commands.add_parser("driver", help=summary, description=summary)
    actions = driver.add_subparsers(dest="action", required=True, metavar="ACTION")
    for name, meaning in (("install", "register it"), ("uninstall", "undo that")):
        action = actions.add_parser(name, help=f"{meaning}, for this environment's PyOpenCL")
        action.add_argument("--system", action="store_true", help="for every program of the machine instead")
    actions.add_parser("path", help="print a folder that holds clq.icd, for $OCL_ICD_VENDORS")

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
    _add_code_options(inspect)
    _add_build_options(inspect)

    cache = command("cache", "show or clear the build cache")
    cache.add_argument("action", nargs="?", choices=["show", "clear"], default="show")
    return parser, {"build": build, "inspect": inspect, "run": run}


def _add_code_options(parser: ArgumentParser) -> None:
    add = partial(parser.add_argument, dest="points", default=[])
    add("--ir", action="append_const", const="neutral", help="show the IR that the back end is given")
    summary = f"show the IR after this pass or stage: {', '.join(PRINT_POINTS)}"
    add("--ir-after", action="append", choices=PRINT_POINTS, metavar="PASS", help=summary)
    for flag in ("--global-size", "--local-size"):
        parser.add_argument(flag, type=_sizes, metavar="X[,Y[,Z]]", help="show the code specialized for this")
    summary = "the same for an argument: a number, a vector's numbers, or an array's length"
    parser.add_argument(
        "--arg", action="append", default=[], type=_assignment, metavar="NAME=VALUE", help=summary
    )


def _sizes(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[1-9][0-9]*(,[1-9][0-9]*){0,2}", text):
        raise ArgumentTypeError(f"{text!r} is not one to three positive numbers, such as 1024,768")
    return tuple(map(int, text.split(",")))


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def _add_build_options(parser: ArgumentParser) -> None:
    parser.epilog = _BUILD_FLAGS_HELP
    parser.add_argument("--device", metavar="SPEC", help="default: a binary's own, $CLQ_DEVICE, or cpu")
    add = partial(parser.add_argument, dest="options", action="append", default=[])
    for flag, placeholder, meaning in (
        ("-D", "NAME[=VALUE]", "define a macro"),
        ("-U", "NAME", "undefine a macro"),
        ("-I", "FOLDER", "search this folder for headers"),
        ("-include", "HEADER", "include this before each source"),
    ):
        add(flag, type=partial(_option, flag), metavar=placeholder, help=meaning)
    add("--options", metavar="TEXT", help="more build options, as --options '-cl-std=CL3.0 -Werror'")


def _option(flag: str, value: str) -> str:
    return shlex.join([flag, value])
