"""Links objects and libraries."""

import re
from collections.abc import Iterator, Sequence

from clq.compiler import bitcode, service
from clq.compiler.frontend import verify
from clq.compiler.frontend.options import LinkOptions
from clq.compiler.frontend.unit import Unit, UnitKind
from clq.compiler.llvm_text.module import Module
from clq.compiler.llvm_text.symbols import KERNEL_BODY_PREFIX, function_name
from clq.compiler.request import CodeOptions
from clq.errors import BuildError
from clq.system.process import Stopper

# What only advises the optimizer, and names. The rest of a prototype must be the same in every object.
_ADVICE = re.compile(
    r"\b(?:dso_local|weak_odr|linkonce_odr|weak|hidden|protected|noundef|noalias|align \d+)\s*"
    r'|\((?:%[^)]*)\)|\s*%(?:"[^"]*"|[-\w$.]+)'
)
_PROTOTYPE = re.compile(
    r'\n(define|declare) (?!internal)([^@\n]*)@("[^"]*"|[-\w$.]+)(\(.*?\))(?: [#!lu].*)?$', re.M
)


def link(units: Sequence[Unit], options: LinkOptions, stopper: Stopper) -> Unit:
    module = units[0].module if len(units) == 1 else _joined([unit.module for unit in units], stopper)
    _refuse([] if options.library else verify.undefined(module))
    return Unit(
        UnitKind.LIBRARY if options.library else UnitKind.EXECUTABLE,
        module,
        {name: signature for unit in units for name, signature in unit.signatures.items()},
        _merged([unit.options for unit in units], options.code),
        eager=options.eager or any(unit.eager for unit in units),
        log=options.notes,
    )


def _joined(modules: Sequence[Module], stopper: Stopper) -> Module:
    _refuse([*_duplicates(modules), *_disagreements(modules)])
    module = Module(service.call(bitcode.link, [[each.text for each in modules]], stopper))
    _refuse(verify.forbidden(module))
    return module


def _refuse(errors: list[str]) -> None:
    if errors:
        raise BuildError("\n".join(errors))


def _duplicates(modules: Sequence[Module]) -> Iterator[str]:
    owners: dict[str, int] = {}
    for number, module in enumerate(modules):
        symbols = module.functions | module.variables
        for name in (name for name, symbol in symbols.items() if symbol.is_exported):
            first = owners.setdefault(name, number)
            if first != number and KERNEL_BODY_PREFIX not in name:
                yield verify.error_at(
                    module,
                    symbols[name].start + 1,
                    f"duplicate symbol '{function_name(name)}': programs {first} and {number} both"
                    " define it; keep one, or make them static",
                )


def _disagreements(modules: Sequence[Module]) -> Iterator[str]:
    """LLVM would link a call to a function of another type, and run it with whatever is in the registers."""
    prototypes = [
        (module, match, _ADVICE.sub("", match[2] + match[4]))
        for module in modules
        for match in _PROTOTYPE.finditer(module.text)
    ]
    declared: dict[str, set[str]] = {}
    for _, match, prototype in prototypes:
        if match[1] == "declare":
            declared.setdefault(match[3], set()).add(prototype)
    for module, match, prototype in prototypes:
        if match[1] == "define" and declared.get(match[3], set()) - {prototype}:
            name = function_name(match[3])
            message = f"conflicting types for '{name}': another program declares it differently"
            yield verify.error_at(module, match.start() + 1, message)


def _merged(parts: list[CodeOptions], link: CodeOptions) -> CodeOptions:
    """A program is as careful as its most careful part, unless the link's own options say otherwise."""
    strict = link.strict or (link.checked and any(part.strict for part in parts))
    sanitize = link.sanitize or (link.checked and any(part.sanitize for part in parts))
    return CodeOptions(
        checked=strict or sanitize or (link.checked and any(part.checked for part in parts)),
        strict=strict,
        relaxed_math=link.relaxed_math or all(part.relaxed_math for part in parts),
        flush_subnormals=link.flush_subnormals or all(part.flush_subnormals for part in parts),
        sanitize=sanitize,
    )
