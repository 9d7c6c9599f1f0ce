"""The environment variables that the driver reads. `clq run` sets them from its flags."""

import os
from collections.abc import Mapping

DEVICE = "CLQ_DEVICE"
AS_GPU = "CLQ_AS_GPU"
OPTIONS = "CLQ_OPTIONS"
TRACE = "CLQ_TRACE"
QUIET = "CLQ_QUIET"
# Private: a folder in which the processes of one `clq run` leave their faults for its summary.
RUN_FOLDER = "CLQ_RUN_FOLDER"
WARNING = "warning: "  # starts the sentence of a warning, and so of what the sanitizer has found
FAULTS_FILE = "faults"  # a JSON string on each line


def is_set(variable: str, environment: Mapping[str, str] = os.environ) -> bool:
    """Mirrored in native/platform.c."""
    return environment.get(variable, "") not in ("", "0")
