"""The marks of a `probe`: a call of devices/cpu/native/probes.c, which has the same numbers."""

from enum import IntEnum

from attrs import frozen


class Task(IntEnum):
    ACCESS = 0  # (work-item, offset, value, tags) gives tags
    REPORT = 1  # (global index, detail)
    BARRIER = 2  # (work-item)
    SUB_GROUP_BARRIER = 3
    FENCE = 4
    RELEASE = 5  # (work-item, offset)
    ACQUIRE = 6


class Home(IntEnum):
    LOCAL = 0
    BUFFER = 1
    VARIABLE = 2
    FOLLOWED = 3  # any buffer, by its address


# The flags of an access. One that merges keeps the tags that are there, and an excess one is in no race.
GETS_TAGS, SETS_TAGS, MERGES_TAGS, IS_EXCESS = 1, 2, 4, 8
RELEASES, ACQUIRES, IS_NARROW, TAKES_FENCES = 4, 8, 16, 32  # of the others, beside those of `Fenced`


@frozen
class Probe:
    task: Task
    home: Home = Home.LOCAL
    kind: int = 0  # of an access, by `findings.Touch`
    flags: int = 0
    size: int = 0
    granule: int = 0
    origin: int = 0  # of the bytes that nothing has written
    site: int = 0  # of an access; 0 if it takes no part in races
    object: int = 0  # a parameter, or after those a __local variable
    extent: int = 0  # a __local variable's size, a __global one's position, or a check's number
    written: int = 0  # the number of the object that a store is about to write
