"""What a compiler's log says that a source lacks, and the error for one that cannot be made to compile."""

import re
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher

from tuner.backends.cxx.source import CxxSource
from tuner.backends.cxx.toolkits import LIBRARIES
from tuner.records.build import CompileFailure
from tuner.system.errors import InputError

_MISSING_HEADER = re.compile(r"fatal error: '?([^:'\n]+)(?:: No such file|' file not found)")
_UNDEFINED = re.compile(
    r"""identifier "(\w+)" is undefined|"""
    r"""'(\w+)' (?:was not declared|does not name|has not been)|undeclared identifier '(\w+)'"""
)
_NOT_IN_STD = re.compile(r'namespace "std" has no member "(\w+)"')
_STANDARD_HEADERS = {
    r"mem\w+": "cstring", "numeric_limits": "limits", r"min|max|clamp|swap": "algorithm",
    r"(is_|enable_if|conditional|remove_|decay)\w*": "type_traits", r"u?int\d+_t": "cstdint", ".*": "cmath",
}  # fmt: skip
_HEADERS = {
    r"(__)?half2?": "cuda_fp16.h", r"(__)?nv_bfloat162?": "cuda_bf16.h", r"__nv_fp8_\w+": "cuda_fp8.h",
    r"u?int\d+_t": "stdint.h", r"(FLT|DBL)_\w+": "float.h", "size_t": "stddef.h",
    r"cu(Float|Double)?Complex": "cuComplex.h",
}  # fmt: skip


def missing_header(log: str) -> str | None:
    match = _MISSING_HEADER.search(log)
    return match[1] if match else None


def undefined_names(log: str) -> list[str]:
    return list(dict.fromkeys("".join(groups) for groups in _UNDEFINED.findall(log)))


def missing_standard_headers(log: str) -> set[str | None]:
    """The headers that declare the members of `std` that the compiler did not find."""
    return {_first_match(member, _STANDARD_HEADERS) for member in _NOT_IN_STD.findall(log)}


def header_declaring(name: str) -> str | None:
    """The header of a well-known name, such as `cuda_fp16.h` for `half`."""
    return _first_match(name, _HEADERS)


def may_need_cxx17(log: str) -> bool:
    """Whether a name of the source meets one that C++20 has added."""
    return bool(
        re.search(r"more than one instance|ambiguous|conflicts with|\b(concept|requires|char8_t)\b", log)
    )


def with_original_lines(log: str, copy: bytes, source: CxxSource) -> str:
    """The log of a cut-down copy, with the line numbers of the source. The copy keeps its lines' order."""
    own = source.files[source.path].decode("latin-1").splitlines()
    matcher = SequenceMatcher(None, copy.decode("latin-1").splitlines(), own, autojunk=False)
    numbers = {a + at + 1: b + at + 1 for a, b, size in matcher.get_matching_blocks() for at in range(size)}
    name = source.path.name

    def original(place: re.Match[str]) -> str:
        number = numbers.get(int(place[1]))
        return f"{name}({number})" if number else f"what {name} includes"

    return re.sub(rf"{re.escape(name)}\((\d+)\)", original, log)


def _first_match(name: str, headers: Mapping[str, str]) -> str | None:
    return next((header for pattern, header in headers.items() if re.fullmatch(pattern, name)), None)


def does_not_compile(
    source: CxxSource, missing_headers: Sequence[str], failure: CompileFailure
) -> InputError:
    """The error for the user: the compiler's first complaints, then hints at their cause."""
    errors = [line[:300] for line in failure.log.splitlines() if re.search(r"\b(error|fatal)\b.*:", line)]
    lines = [f"{source.path} does not compile:"]
    lines += errors[:5] or [str(failure)]
    if missing_headers:
        lines.append(f"Not found: {', '.join(missing_headers[:5])}. --include names a folder of headers.")
    matches = [re.match(LIBRARIES, name) for name in missing_headers]
    libraries = sorted({match[0] for match in matches if match})
    if libraries:
        lines.append(f"For CUDA's own: pip install 'cuda-toolkit[{','.join(libraries)}]'")
    if re.search(r"\btexture\s*<", source.code):
        lines.append("It has a texture reference, `texture<…>`. Since CUDA 12, only texture objects compile.")
    return InputError("\n".join(lines))
