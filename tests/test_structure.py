"""The rules of docs/architecture.md that the check of the layers cannot state."""

import ast
import graphlib
import re
from pathlib import Path

import clq

PACKAGE = Path(clq.__file__).parent


def modules(*folders):
    for path in (path for folder in folders for path in (PACKAGE / folder).rglob("*.py")):
        name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
        yield name, ast.parse(path.read_text())


def uses_of_an_events_state(tree):
    """Through anything but `self`. Other classes have a few of these names too."""
    shared = {"__weakref__", "_label", "_name", "_number", "_queue", "_runner", "_result"}
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and node.attr in clq.Event.__slots__:
            owner = ast.unparse(node.value)
            if owner != "self" and (node.attr not in shared or "event" in owner):
                yield node


def test_only_the_scheduler_changes_an_event_and_only_its_package_looks_inside():
    for name, tree in modules("."):
        uses = list(uses_of_an_events_state(tree))
        if name == "clq.events.scheduler":
            assert uses
        elif name.startswith("clq.events."):
            assert not [(name, use.lineno) for use in uses if not isinstance(use.ctx, ast.Load)]
        else:
            assert not [(name, use.lineno) for use in uses]


def imports_at_run_time(node):
    if isinstance(node, ast.ImportFrom):
        yield node.module
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports_at_run_time(child)


def test_the_files_of_events_and_queue_form_no_circle():
    trees = dict(modules("events", "queue"))
    graph = {name: (trees.keys() - {name}) & set(imports_at_run_time(tree)) for name, tree in trees.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(trees) > 40


def test_only_one_package_asks_which_system_it_is_on():
    in_python = r"sys\.platform|os\.name\b|platform\.system|register_at_fork|import (fcntl|resource|winreg)"
    in_python += r"|/proc/|from time import monotonic_ns|time\.monotonic_ns\("
    in_c = r"_WIN32|__APPLE__|__linux__|#include <(pthread|unistd|dlfcn|sched|signal|sys/)"
    for pattern, files in (in_python, "*.py"), (in_c, "*.[ch]"):
        asking = [path for path in PACKAGE.rglob(files) if re.search(pattern, path.read_text("utf-8"))]
        assert {path.relative_to(PACKAGE).parts[0] for path in asking} == {"system"}, asking
