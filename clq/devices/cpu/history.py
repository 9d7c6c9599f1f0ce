"""What has been learnt of a kernel's source and options. It outlives programs and processes."""

import ctypes
import pickle
import threading
from array import array
from collections import Counter
from functools import lru_cache

from clq.compiler import service
from clq.compiler.abi import Facts
from clq.compiler.cpu.code import CpuCode, CpuTarget
from clq.compiler.pointers import PointerUse
from clq.compiler.request import CodegenRequest
from clq.compiler.sanitizer import layout
from clq.compiler.service import tasks
from clq.compiler.signature import Signature
from clq.devices.cpu.variants import Tuner
from clq.system import cache, fork
from clq.system.clock import monotonic_ns

MAX_BUILDS = 8  # of one kernel, beside the quick one
_MAX_KERNELS = 256  # whose builds stay loaded when no program has them. The others' come from disk again.
_Precondition = ctypes.PYFUNCTYPE(ctypes.c_uint32, ctypes.c_char_p)


class Build:
    """Machine code in this process, which any program with the same source may run. Loading it blocks."""

    def __init__(self, code: CpuCode, facts: Facts) -> None:
        from clq.devices.cpu.loader import LoadedCode

        self.code, self.facts = code, facts
        self.loaded = LoadedCode(code.object_file, has_precondition=code.has_precondition)
        self.last_used = array("Q", [monotonic_ns()])  # The ring writes it.

    def admits(self, block: bytes) -> bool:
        """Of a launch for which its other facts hold."""
        return not self.loaded.admits or bool(_Precondition(self.loaded.admits)(block))


class History:
    """A kernel's optimized builds, and the tuner that asks for more. Contexts on any thread share it.

    The disk cache has each build under its facts, and under `key` the list of those facts.
    """

    def __init__(self, key: str, signature: Signature, more_facts: range = range(0)) -> None:
        self._key, self._lock = key, threading.RLock()
        self.tuner = Tuner(signature, more_facts)
        self.builds: tuple[Build, ...] = ()
        self.failures: tuple[str, ...] = ()  # for the build log
        # How often a build that would end the quick one's turn was begun, and its context did not last.
        self.unfinished: Counter[Facts] = Counter()
        self._is_restored = False

    def observe(self, facts: Facts, ns: int) -> Facts | None:
        with self._lock:
            return self.tuner.observe(facts, ns)

    def claim(self, facts: Facts) -> bool:
        """Plans a build, unless another context has one that will do."""
        with self._lock:
            if is_free := not self.tuner.serving(facts):
                self.tuner.plan(facts)
            return is_free

    def withdraw(self, facts: Facts) -> None:
        with self._lock:
            if all(build.facts != facts for build in self.builds):
                self.tuner.withdraw(facts)

    def has_fallback(self, facts: Facts) -> bool:
        with self._lock:
            return self.tuner.has_fallback(facts)

    # The rest block, and are for worker threads.

    def restore(self, request: CodegenRequest, target: CpuTarget) -> None:
        """Loads what earlier processes have built. It builds nothing."""
        if self._is_restored:
            return
        if saved := cache.load(self._key):
            known, self.unfinished = pickle.loads(saved)
            for facts in known:
                if code := service.cached(tasks.cpu_code, (request, target, facts)):
                    self._keep(Build(code, facts))
        self._is_restored = True

    def note_attempt(self, facts: Facts, *, has_ended: bool = False) -> None:
        with self._lock:
            if has_ended:
                del self.unfinished[facts]
            else:
                self.unfinished = Counter(dict(self.unfinished.most_common(MAX_BUILDS - 1)))
                self.unfinished[facts] += 1
            saved = pickle.dumps(([build.facts for build in self.builds], self.unfinished))
        cache.store(self._key, saved)

    def add(self, code: CpuCode, facts: Facts) -> None:
        self._keep(Build(code, facts))
        self.note_attempt(facts, has_ended=True)

    def _keep(self, new: Build) -> None:
        """The build used least recently makes way, of those whose launches another one serves."""
        with self._lock:
            self.tuner.plan(new.facts, is_built=True)
            self.tuner.note_length(len(new.code.object_file))
            builds = [build for build in self.builds if build.facts != new.facts]
            if len(builds) == MAX_BUILDS:
                old = min(builds, key=lambda each: (not self.has_fallback(each.facts), each.last_used[0]))
                builds.remove(old)
                self.tuner.forget(old.facts)
            self.builds = (*builds, new)


def sanitizer_facts(request: CodegenRequest) -> range:
    """Their offsets in the launch block."""
    words = layout.words(request.signature, PointerUse() if request.pointers_escape else None)
    return range(words.local_is_clean, words.end, 8) if request.options.sanitize else range(0)


def history_of(request: CodegenRequest, target: CpuTarget) -> History:
    """Blocks."""
    key = cache.key_of(["history", service.key_of(tasks.cpu_code, (request, target))])
    history = _shared(key, request.signature, sanitizer_facts(request))
    history.restore(request, target)
    return history


_shared = lru_cache(_MAX_KERNELS)(History)
fork.in_child(_shared.cache_clear)  # Their locks, and their builds under way, are the parent's.
