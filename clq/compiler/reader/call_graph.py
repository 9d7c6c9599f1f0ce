"""Chooses which of a program's functions stay functions. All others are inlined."""

import re
from collections import Counter
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from clq.compiler.llvm_text.module import Module
from clq.compiler.llvm_text.symbols import KERNEL_BODY_PREFIX

CALLEE = re.compile(r'call [^@\n]*@("[^"]*"|[-\w.$]+)\(')
# Sizes are in lines of clang's text. Inlining everything may give this many, and so many for each of the
# source's. It pays in a specialized build, where arrays then become registers.
_BUDGETS = {False: (12_000, 2), True: (30_000, 12)}
_MAX_WHOLE = 200_000
_MAX_COPIES = 4_000  # that a first launch waits for, of functions that could be subroutines
_SMALL = 120  # is inlined at every call, even past the budget
_LARGE = 5_000  # is not inlined past the budget, even if it has one call
_BUILTIN = 20  # a guess
# These make work-items meet, which a back end can arrange only in the kernel's own function.
_CONVERGENT = re.compile(r"barrier|sub_group|work_group|wait_group")
# Code that may count on a warp, in a program without local memory and in one with it.
_WARP = {
    False: re.compile(r"store volatile .*addrspace\(1\)"),
    True: re.compile(r"(?:load|store) volatile |mem_fence"),
}
_SIGNAL = re.compile(r"load volatile |load atomic |atomicrmw |cmpxchg |@_Z\d+atom")


class CallGraph:
    """Of the program's functions that a kernel reaches."""

    def __init__(self, module: Module, root: str) -> None:
        self._module, self._root = module, root
        self._calls: dict[str, Counter[str]] = {}
        self._builtins: dict[str, list[str]] = {}
        self._sizes: dict[str, int] = {}
        pending = [root]
        while pending:
            if (name := pending.pop()) not in self._calls:
                text = module.function_text(name)
                callees = CALLEE.findall(text)
                self._calls[name] = Counter(filter(module.functions.__contains__, callees))
                self._builtins[name] = [
                    each for each in callees if each not in module.functions and not each.startswith("llvm.")
                ]
                self._sizes[name] = text.count("\n  ") + _BUILTIN * len(self._builtins[name])
                pending += self._calls[name]
        try:
            self._bottom_up = list(TopologicalSorter(self._calls).static_order())
        except CycleError:  # the reader refuses it, at the line of the call
            self._bottom_up = []

    def subroutines(self, *, thorough: bool) -> tuple[list[str], int]:
        """The functions that stay, callers first, and the lines that inlining the others adds.

        Past the budget each call adds at most `_SMALL` lines, unless its function is convergent.
        """
        source, (base, factor) = sum(self._sizes.values()), _BUDGETS[thorough]
        kept, size = self._keep(frugal=False)
        shared, least = self._keep(frugal=True)
        if size > min(base + factor * source, _MAX_WHOLE) or (not thorough and size - least > _MAX_COPIES):
            kept, size = shared, least
        return kept[::-1], size - source

    def _keep(self, *, frugal: bool) -> tuple[list[str], int]:
        sites = Counter[str]()
        for calls in self._calls.values():
            sites.update(calls)
        wanted = set(filter(self._is_noinline, self._bottom_up))
        convergent = self._convergent() if frugal or wanted else set()
        signalling = self._signalling() if wanted else set()
        kept, inlined, total = [], dict[str, int](), 0
        for name in self._bottom_up:
            size = self._sizes[name] + sum(inlined[each] * count for each, count in self._calls[name].items())
            is_large = frugal and size > (_SMALL if sites[name] > 1 else _LARGE)
            # A kernel only calls its body, with the objects of its arguments.
            is_entry = name == self._root or (name.startswith(KERNEL_BODY_PREFIX) and sites[name] == 1)
            is_wanted = name in wanted and not (name in signalling and size <= _SMALL)
            if (is_large or is_wanted) and not is_entry and name not in convergent:
                kept.append(name)
                total, size = total + size, 0
            inlined[name] = size
        return kept, total + inlined.get(self._root, 0)

    def _is_noinline(self, name: str) -> bool:
        return " noinline " in self._module.attributes(self._module.functions[name])

    def _convergent(self) -> set[str]:
        meeting = {name for name in self._calls if any(map(_CONVERGENT.search, self._builtins[name]))}
        return self._with_callers(meeting | self._in_step)

    def _signalling(self) -> set[str]:
        """Those that may take a lock. Unless the kernel shows one, what it guards is put in step."""
        return self._with_callers(self._matching(_SIGNAL)) if self._in_step else set()

    @cached_property
    def _in_step(self) -> set[str]:
        return self._matching(_WARP["addrspace(3)" in self._module.text])

    def _matching(self, pattern: re.Pattern[str]) -> set[str]:
        return {name for name in self._calls if pattern.search(self._module.function_text(name))}

    def _with_callers(self, found: set[str]) -> set[str]:
        for name in self._bottom_up:
            if not found.isdisjoint(self._calls[name]):
                found.add(name)
        return found
