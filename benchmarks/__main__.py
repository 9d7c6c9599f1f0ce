"""Runs the benchmarks: all of them, or one topic with its own options. Use a quiet machine."""

import argparse
import ast
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent


def find_topics() -> dict[str, str]:
    """The modules that have a main(), with their summaries. They are not imported, as some need extras."""
    modules = {path.stem: ast.parse(path.read_bytes()) for path in sorted(FOLDER.glob("[!_]*.py"))}
    return {
        name: (ast.get_docstring(module) or "").partition("\n")[0]
        for name, module in modules.items()
        if any(isinstance(node, ast.FunctionDef) and node.name == "main" for node in module.body)
    }


def main() -> None:
    topics = find_topics()
    listing = "\n".join(f"  {name:<16}{summary}" for name, summary in topics.items())
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog=f"topics:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--list", action="store_true", help="show the topics, and run none")
    parser.add_argument("topic", nargs="?", choices=topics, metavar="topic", help="default: each in turn")
    parser.add_argument("options", nargs=argparse.REMAINDER, help="go to the topic")
    arguments = parser.parse_args()
    if arguments.list:
        print(listing)
        return
    chosen, failed = [arguments.topic] if arguments.topic else list(topics), []
    for number, name in enumerate(chosen, 1):
        print(f"\n== [{number}/{len(chosen)}] {name}: {topics[name]}", flush=True)
        # A process each, so that none inherits another's threads, caches or memory.
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments.options]).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
