"""Finds the change of a pass that makes a program go wrong.

    python -m clq.compiler.bisect COMMAND...

The command must exit with 0 when its results are right, and with anything else when they are wrong.
"""

import os
import shlex
import subprocess
import sys
import tempfile
from argparse import REMAINDER, ArgumentParser
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

# Runs the program with these variables added to its environment, and says whether it was right.
Trial = Callable[[Mapping[str, str]], bool]


class Change(NamedTuple):
    build: str
    number: int
    pass_name: str
    what: str


class Inconclusive(Exception):
    pass


def find_culprit(is_right: Trial) -> Change:
    """A change without which the program is right, and with which it is wrong.

    All builds' changes are put in one sequence, and each trial makes only the first so many.
    """
    with tempfile.TemporaryDirectory(prefix="clq-") as folder:
        log = Path(folder, "changes")
        log.touch()
        if is_right({"CLQ_STOP_AFTER": "all", "CLQ_PASS_LOG": str(log)}):
            raise Inconclusive("The command succeeds, so there is nothing to look for.")
        changes = _read_log(log.read_text("utf-8"))
    if not changes:
        raise Inconclusive("The command fails, but no pass changed any kernel of it.")
    if not is_right(_only(changes[:0])):
        raise Inconclusive(
            "The command also fails when no pass makes any change that it could leave out. So the fault is in"
            " the program, the reader, a lowering, the back end or LLVM."
        )
    right, wrong = 0, len(changes)
    while wrong - right > 1:
        middle = (right + wrong) // 2
        right, wrong = (middle, wrong) if is_right(_only(changes[:middle])) else (right, middle)
    if is_right(_only(changes[:wrong])) or not is_right(_only(changes[:right])):
        raise Inconclusive(
            "The command does not behave the same in every run. If a kernel goes wrong only once it is hot,"
            " build it with -clq-eager."
        )
    return changes[right]


def _read_log(text: str) -> list[Change]:
    """A build that was made twice counts once."""
    found = {}
    for line in text.splitlines():
        build, number, pass_name, what = line.split(" ", 3)
        found[build, int(number)] = Change(build, int(number), pass_name.rstrip(":"), what)
    return sorted(found.values())


def _only(changes: Sequence[Change]) -> dict[str, str]:
    last = {change.build: change.number for change in changes}
    return {"CLQ_STOP_AFTER": ",".join(["0", *(f"{build}={number}" for build, number in last.items())])}


def main(words: Sequence[str] | None = None) -> int:
    parser = ArgumentParser(
        prog="python -m clq.compiler.bisect", description=(__doc__ or "").partition("\n")[0]
    )
    parser.add_argument("--timeout", type=float, metavar="SECONDS", help="count a longer run as wrong")
    parser.add_argument("command", nargs=REMAINDER, help="exits with 0 if its results are right")
    arguments = parser.parse_args(words)
    command = arguments.command[arguments.command[:1] == ["--"] :]
    if not command:
        parser.error("give a command")

    def is_right(variables: Mapping[str, str]) -> bool:
        quiet = subprocess.DEVNULL
        try:
            environment = {**os.environ, **variables}
            status = subprocess.call(
                command, env=environment, stdin=quiet, stdout=quiet, stderr=quiet, timeout=arguments.timeout
            )
        except subprocess.TimeoutExpired:
            status = 1
        print(
            "wrong" if status else "right",
            f"with CLQ_STOP_AFTER={variables['CLQ_STOP_AFTER']}",
            file=sys.stderr,
        )
        return status == 0

    try:
        change = find_culprit(is_right)
    except (Inconclusive, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    print(f"Change {change.number} of {change.build} makes it wrong: {change.pass_name} {change.what}")
    print("These print the IR without that change, and with it:")
    for count in change.number - 1, change.number:
        variables = f"CLQ_STOP_AFTER=0,{change.build}={count} CLQ_PRINT_AFTER={change.pass_name}"
        print(f"  {variables} {shlex.join(command)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
