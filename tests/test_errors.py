import copy
import copyreg

import clq


def test_a_copy_keeps_no_frames_alive_whatever_pickling_is_installed(monkeypatch):
    monkeypatch.setitem(copyreg.dispatch_table, clq.BuildError, lambda error: (lambda: error, ()))
    try:
        raise clq.BuildError("the log") from ValueError()
    except clq.BuildError as error:
        duplicate = copy.copy(error)
    assert (duplicate.code, duplicate.log) == (-11, "the log")
    assert duplicate.__traceback__ is duplicate.__cause__ is None
