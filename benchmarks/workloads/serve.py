"""serve.py SET JOB: runs a job's steps on whichever driver it finds, and answers one request a line."""

import os
import pickle
import runpy
import sys
import time
from pathlib import Path


def main():
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # The libraries print.
    if os.environ.get("QUICK_BUILDS_ONLY"):
        from benchmarks.engines import keep_to_quick_builds

        keep_to_quick_builds()
    workloads = runpy.run_path(str(Path(__file__).with_name(f"{sys.argv[1]}.py")))
    steps = workloads[sys.argv[2]]()

    def timed():
        start = time.perf_counter()
        result = step()
        workloads["finish"]()
        return time.perf_counter() - start, result

    for request in map(str.strip, sys.stdin):
        try:
            if request == "next":
                answer, step, *expected = next(steps, (None, None))
            elif request == "expected":
                answer = expected
            elif request.startswith("heat"):
                answer = time.perf_counter() + float(request.split()[1])
                while time.perf_counter() < answer:
                    timed()
            elif request == "time":
                answer, _ = timed()
            else:
                seconds, result = timed()
                answer = seconds, result.get() if hasattr(result, "get") else result
        except Exception as error:
            answer = RuntimeError(f"{type(error).__name__}: {' '.join(str(error).split())[:200]}")
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    main()
