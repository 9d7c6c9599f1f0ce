"""An index into clang's text. Nothing is parsed until it is asked for, so a kernel pays only for itself."""

import re
from collections.abc import Iterator
from functools import cached_property
from operator import attrgetter

from clq.compiler.faults import Place
from clq.compiler.reader.functions import Definition, index_functions
from clq.compiler.reader.lines import NAME
from clq.compiler.reader.metadata import Metadata, unquote

# Clang makes each kernel a stub that calls a function of this name.
KERNEL_BODY_PREFIX = "__clang_ocl_kern_imp_"

_NAME = f"@({NAME})"
_SYMBOL = re.compile(_NAME)
_VARIABLE = re.compile(rf"\n{_NAME} = (\w+)")
_FOOTER = re.compile(r"\n(?:attributes #|![a-z]).*")
_SIFTED_FROM = 4
_LOCATION = re.compile(r"!dbg (!\d+)")


class Module:
    def __init__(self, text: str) -> None:
        self.text = text
        self.functions, self._prototypes = index_functions(text)
        self.kernels = {unquote(name): each for name, each in self.functions.items() if each.is_kernel}
        self._code_end = max((each.end for each in self.functions.values()), default=0)
        self.metadata = Metadata(text)

    @property
    def declared(self) -> list[str]:
        """The functions that it does not define."""
        return list(self._prototypes)

    @cached_property
    def variables(self) -> dict[str, str]:
        """Each variable's first word, which is its linkage if it has an unusual one."""
        return dict(_VARIABLE.findall(self.text))

    def references(self, function: Definition) -> Iterator[tuple[str, int]]:
        """The symbols that a function's body names, and where in the text."""
        for match in _SYMBOL.finditer(self.text, function.start + len(function.header), function.end):
            yield match[1], match.start()

    def reachable(self, root: Definition) -> set[str]:
        found, pending = {root.name}, [root]
        while pending:
            for name, _ in self.references(pending.pop()):
                if name not in found and name in self.functions:
                    found.add(name)
                    pending.append(self.functions[name])
        return found

    def only(self, kernel: str) -> str:
        """Text that serves for this kernel, and is not much longer than that needs. All variables stay."""
        needed = sorted(
            map(self.functions.__getitem__, self.reachable(self.kernels[kernel])), key=attrgetter("start")
        )
        bodies = [self.text[function.start : function.end] for function in needed]
        # Sifting pays only if most of the text goes.
        if sum(map(len, bodies)) * _SIFTED_FROM > self._code_end:
            return self.text
        preamble = self.text[: next(iter(self.functions.values())).start]
        code = "".join([preamble, *bodies, *self._prototypes.values(), *self._footer])
        return "\n".join([code, *self.metadata.needed_by(code), ""])

    @cached_property
    def _footer(self) -> list[str]:
        """The groups of attributes and the named metadata."""
        return _FOOTER.findall(self.text, self._code_end, self.metadata.start)

    def attributes(self, function: Definition) -> str:
        group = re.findall(r" (#\d+) ", function.header)[-1]
        return next(line for line in self._footer if line.startswith(f"\nattributes {group} "))

    def place_at(self, offset: int) -> Place | None:
        """Where in the source the rest of the text's line at this offset comes from."""
        location = _LOCATION.search(self.text, offset, self.text.index("\n", offset))
        if location is None:
            return None
        fields = self.metadata.fields
        record = fields(location[1])
        scope = record = fields(record["var"]) if "var" in record else record
        while "file" not in scope:
            scope = fields(scope["scope"])
        file = fields(scope["file"])["filename"]
        return Place(file, int(record.get("line", 0)), int(record.get("column", 1)))
