"""Build options, as the specification spells them. Only what is listed here ever reaches clang."""

import os
import re
import shlex
from collections.abc import Iterator

from attrs import frozen

from clq.compiler.request import CodeOptions
from clq.errors import Error, ErrorCode

_VERSIONS = {"CL1.0": 100, "CL1.1": 110, "CL1.2": 120, "CL2.0": 200, "CL3.0": 300, "CL3.1": 310}
_VERSIONS |= {"CLC++": 200, "CLC++1.0": 200, "CLC++2021": 300}
VENDORS_OPTION = re.compile(r"-cl-(nv|intel|amd|arm|qcom|img|ext)-\S+")
# These, too, only tune a vendor's compiler, or make it keep its files.
_TUNING = re.compile(r"-(ze|qcom)-\S+|-f(no-)?bin-\w+|-save-temps(=.*)?|-O[45]|-legacy")
_TAKE_A_WORD = ("-cl-nv-arch", "-cl-nv-maxrregcount", "-cl-nv-opt-level")
_FOR_CLANG = (
    "-cl-single-precision-constant",
    "-cl-fp32-correctly-rounded-divide-sqrt",
    "-cl-uniform-work-group-size",
)
_RELAXED = ("-cl-fast-relaxed-math", "-cl-unsafe-math-optimizations")
# These only permit something, or ask for what clq always does.
_PERMISSIONS = (
    "-cl-finite-math-only",
    "-cl-no-signed-zeros",
    "-cl-no-signed-zeroes",
    "-cl-no-subgroup-ifp",
    "-cl-mad-enable",
    "-cl-strict-aliasing",
    "-cl-opt-disable",
    "-cl-kernel-arg-info",
    "-g",
    *(f"-O{level}" for level in range(4)),
)
_CODE_FLAGS = (
    "-clq-unchecked",
    "-clq-strict",
    "-clq-eager",
    "-clq-sanitize",
    "-cl-denorms-are-zero",
    *_RELAXED,
    *_PERMISSIONS,
)
_BUILD_FLAGS = (*_CODE_FLAGS, *_FOR_CLANG, "-w")
_LINK_FLAGS = (*_CODE_FLAGS, "-create-library", "-enable-link-options")
_WITH_VALUE = re.compile(r"(-[DUI]|-include)(.*)", re.DOTALL)
_MACRO = re.compile(r"(?!\d)[\w$]+(\([\w\s,.]*\))?(=[^\0\r\n]*)?")
_CHARACTER_MACRO = re.compile(r"(?<!\S)(-D\s*\w+=)('\\?.')(?!\S)")
# Windows quotes a path, or the whole word, with double quotes alone.
_PATH_WITH_BACKSLASH = re.compile(
    r"""(?<!\S)(-I\s*+|-include\s++|(?="-I))("[^"\\]*+\\[^"]*+"|(?!')[^\s"\\]*+\\[^\s"]*+)(?!\S)"""
)
_PATH_WITH_APOSTROPHE = re.compile(r"""(?<!\S)(-I\s*)([^\s"'\\]*\w'[^\s"'\\]+)(?!\S)""")
_WARNING = re.compile(r"-W[a-z#][a-z0-9#=+-]*")


@frozen
class Options:
    standard: str  # as -cl-std= names it
    arguments: tuple[str, ...]  # for clang
    directives: bytes  # the macros and forced includes, as lines to go before the source
    include_folders: tuple[str, ...]
    quiet: bool
    code: CodeOptions
    eager: bool
    notes: str  # for the log

    @property
    def version(self) -> int:
        """As __OPENCL_C_VERSION__ gives it. C++ for OpenCL counts as the version that it is built on."""
        return _VERSIONS[self.standard]

    @property
    def is_cpp(self) -> bool:
        return "++" in self.standard


@frozen
class LinkOptions:
    library: bool
    code: CodeOptions
    eager: bool
    notes: str = ""


def parse_options(text: str) -> Options:
    standard, flags = "CL1.2", set()
    words, notes = _without_vendors(split_words(text))
    arguments: list[str] = []
    macros: list[str] = []
    paths: dict[str, list[str]] = {"-I": [], "-include": []}
    for name, value in _pairs(words):
        if name in paths:
            paths[name].append(_path(name, value))
        elif name in ("-D", "-U"):
            macros.append(_macro(name, value))
        elif name.startswith("-cl-std="):
            standard = _standard(name)
        elif name in _FOR_CLANG or _WARNING.fullmatch(name):
            arguments.append(name)
        else:
            flags.add(_known(name, _BUILD_FLAGS, "build"))
    if "-cl-fast-relaxed-math" in flags:
        macros.append(_macro("-D", "__FAST_RELAXED_MATH__"))
    return Options(
        standard,
        tuple(each for each in arguments if not ("-w" in flags and each.startswith("-Werror"))),
        directives=os.fsencode("".join([*macros, *map(_include, paths["-include"])])),
        include_folders=tuple(paths["-I"]),
        quiet="-w" in flags,
        code=_code_options(flags),
        eager="-clq-eager" in flags,
        notes=notes,
    )


def parse_link_options(text: str) -> LinkOptions:
    words, notes = _without_vendors(split_words(text))
    flags = {_known(word, _LINK_FLAGS, "link") for word in words}
    if "-enable-link-options" in flags and "-create-library" not in flags:
        raise bad_option("-enable-link-options needs -create-library")
    return LinkOptions("-create-library" in flags, _code_options(flags), "-clq-eager" in flags, notes)


def bad_option(detail: str) -> Error:
    return Error(ErrorCode.INVALID_BUILD_OPTIONS, detail)


def split_words(text: str) -> list[str]:
    # A string that was made for the C API may still have its terminator.
    text = text.rstrip("\0")
    # Drivers keep the quotes of -DSEPARATOR=',' and of -I /home/o'neil, which a shell would remove.
    quoted = text
    if os.sep == "\\":
        quoted = _PATH_WITH_BACKSLASH.sub(lambda match: match[1] + shlex.quote(match[2].strip('"')), quoted)
    for pattern in (_CHARACTER_MACRO, _PATH_WITH_APOSTROPHE):
        quoted = pattern.sub(lambda match: match[1] + shlex.quote(match[2]), quoted)
    words = shlex.shlex(quoted, posix=True)
    words.whitespace += "\N{NO-BREAK SPACE}"
    words.whitespace_split, words.commenters = True, ""
    try:
        return list(words)
    except ValueError as error:
        raise bad_option(f"{str(error).lower()} in the options {text!r}") from None


def _without_vendors(words: list[str]) -> tuple[list[str], str]:
    """The other words, and a note on each option that is meant for a vendor's compiler."""
    kept: list[str] = []
    notes, rest = [], iter(words)
    for word in rest:
        if word in ("-D", "-U", "-I", "-include"):
            kept += [word, next(rest, "")]
        elif VENDORS_OPTION.fullmatch(word) or _TUNING.fullmatch(word):
            value = next(rest, "") if word in _TAKE_A_WORD else None
            if value is not None and value[:1] in "-":
                raise bad_option(f"{word} needs a value after it, and got {value!r}")
            notes.append(f"note: the option {word!r} is for another vendor's compiler, and is ignored\n")
        else:
            kept.append(word)
    return kept, "".join(notes)


def _pairs(words: list[str]) -> Iterator[tuple[str, str]]:
    rest = iter(words)
    for word in rest:
        if match := _WITH_VALUE.fullmatch(word):
            yield match[1], match[2] or next(rest, "")
        else:
            yield word, ""


def _path(option: str, value: str) -> str:
    if not value or "\0" in value:
        raise bad_option(f"{option} needs a path after it, and got {value!r}")
    return value


def _macro(option: str, value: str) -> str:
    if not _MACRO.fullmatch(value):
        raise bad_option(f"{option} needs NAME, NAME=VALUE or NAME(A,B)=VALUE on one line, and got {value!r}")
    name, is_given, body = value.partition("=")
    undefine = f"#undef {name.partition('(')[0]}\n"
    # The empty comment keeps a final backslash from joining the next line.
    return undefine if option == "-U" else f"{undefine}#define {name} {body if is_given else 1} /**/\n"


def _include(path: str) -> str:
    if re.search(r'["\r\n]', path):
        raise bad_option(f"-include cannot name {path!r}")
    return f'#include "{path}"\n'


def _standard(option: str) -> str:
    standard = option.removeprefix("-cl-std=").upper()
    if standard not in _VERSIONS:
        raise bad_option(f"unknown language version in {option!r}; clq has {', '.join(_VERSIONS)}")
    return standard


def _known(flag: str, known: tuple[str, ...], stage: str) -> str:
    if flag in known:
        return flag
    from difflib import get_close_matches

    if not flag.startswith("-"):
        advice = "; put quotes around a path or a value that has spaces"
    elif flag in _LINK_FLAGS:
        advice = "; it is an option of ctx.link"
    else:
        advice = "".join(f"; did you mean {close}?" for close in get_close_matches(flag, known, 1, 0.8))
    raise bad_option(f"unknown {stage} option {flag!r}{advice}")


def _code_options(flags: set[str]) -> CodeOptions:
    for flag in ("-clq-strict", "-clq-sanitize"):
        if {"-clq-unchecked", flag} <= flags:
            raise bad_option(f"{flag} needs the checks that -clq-unchecked removes")
    return CodeOptions(
        checked="-clq-unchecked" not in flags,
        strict="-clq-strict" in flags,
        relaxed_math=not flags.isdisjoint(_RELAXED),
        flush_subnormals="-cl-denorms-are-zero" in flags,
        sanitize="-clq-sanitize" in flags,
    )
