"""`clq cache`: shows and clears the build cache."""

from argparse import Namespace

from clq.cli.terminal import print_json, print_section
from clq.system import cache


def run(arguments: Namespace) -> int:
    if arguments.action == "clear":
        cache.clear()
    folder, (entries, size) = str(cache.directory()), cache.usage()
    if arguments.json:
        print_json({"folder": folder, "entries": entries, "bytes": size, "max_bytes": cache.MAX_BYTES})
    else:
        print_section(
            folder, {"entries": entries, "size": f"{size / 2**20:.1f} of {cache.MAX_BYTES >> 20} MiB"}
        )
    return 0
