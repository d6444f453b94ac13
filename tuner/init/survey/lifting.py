"""A copy of a file with only what one kernel needs, for a file whose other parts cannot be built here."""

import re
from collections.abc import Collection
from pathlib import Path

from tuner.backends.cxx.source import read_source
from tuner.init.survey.compiler import Compiler, Preprocessed
from tuner.init.survey.outline import Declaration
from tuner.init.survey.tokens import Words

_PIECE = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])\'|[^\n/"\']+|.', re.DOTALL)
_INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
_TORCH_TYPE = re.compile(r"\w*TensorAccessor\d*|Half|BFloat16|acc_type|opmath_type")
_TOOLKIT_NAMESPACES = {"std", "nvcuda", "cub", "cooperative_groups", "cuda", "thrust"}


def lifted(compiler: Compiler, file: Preprocessed, kernel: Declaration, template: Words) -> bytes:
    outline, main = file.outline, compiler.path.name
    namespaces = _TOOLKIT_NAMESPACES | {name for d in outline.declarations for name in d.namespace}
    special = [d for d in outline.by_name[kernel.names[0]] if d.is_specialisation]
    kept = {*special, *outline.used_by(kernel, [*template, *(word for d in special for word in d.words)])}
    mentioned = {*template, *(word for declaration in kept for word in declaration.words)}
    lacks_torch = any(re.match("(torch|ATen|c10)/", header) for header in compiler.stand_ins)
    torch_types = ""
    if lacks_torch and any(map(_TORCH_TYPE.fullmatch, mentioned)):
        torch_types = Path(__file__).with_name("torch_types.cuh").read_text("utf-8")
        namespaces |= {"at", "c10", "torch"}
    usings = [d for d in outline.declarations if d.words[0] == "using" and namespaces & set(d.words[1:3])]
    kept |= {d for d in usings if d.words[1] == "namespace" or d.words[-2] in mentioned}
    seen: set[Path] = set()

    def lacks_a_header(name: str) -> bool:
        code = read_source((compiler.path.parent / name).resolve(), compiler.include).code
        return any(match[1] in compiler.stand_ins for match in _INCLUDE.finditer(code))

    # All or none: the include guards in a copy would keep a header that stays from getting what it needs.
    headers = [header for (includer, _), header in file.included.items() if includer == main]
    copies_headers = any(lacks_a_header(header) or header == kernel.first[0] for header in headers)

    def copy(name: str) -> str:
        if (path := (compiler.path.parent / name).resolve()) in seen:
            return ""
        seen.add(path)
        text = (compiler.text if name == main else read_source(path).files[path]).decode("latin-1")
        own = [d for d in outline.declarations if d.first[0] == name == d.last[0]]
        lines = _without(text, [d for d in own if d not in kept], [d for d in own if d in kept])
        for number, line in enumerate(lines, 1):
            header = file.included.get((name, number), "")
            if not (match := _INCLUDE.match(line)):
                lines[number - 1] = re.sub(r"#\s*pragma\s+once", "", line)
            elif match[1] in compiler.stand_ins:
                lines[number - 1] = f"// {match[1]} is left out."
            elif header and copies_headers:
                lines[number - 1] = copy(header)
            elif seen & {(folder / match[1]).resolve() for folder in (path.parent, *compiler.include)} or (
                name != main and (path.parent / match[1]).is_file()
            ):
                lines[number - 1] = ""  # The preprocessor had read it before.
        return "\n".join(lines)

    head = f"// Copied by `tuner init`: {kernel.name} and what it uses. Later edits are not followed.\n"
    return re.sub(r"\n\s*\n", "\n\n", head + torch_types + copy(main)).encode("latin-1", errors="replace")


def _without(text: str, dropped: Collection[Declaration], kept: Collection[Declaration]) -> list[str]:
    """The lines, of which those of `dropped` are empty. Directives stay, since later code may need them."""
    lines, code, starts, number = [""] * (text.count("\n") + 1), [""] * (text.count("\n") + 1), [], 0
    for piece in _PIECE.findall(text):
        starts.append((number, piece))
        if not piece.startswith(("//", "/*", '"', "'", "\n")):
            code[number] += piece
        number += piece.count("\n")
    gone: set[int] = set()
    for declaration in dropped:
        number, depth = declaration.first[1] - 1, 0
        # All of a macro's expansion counts as being on its first line.
        while number < len(code) and (number < declaration.last[1] or depth > 0):
            depth += code[number].count("(") - code[number].count(")")
            gone.add(number)
            number += 1
    gone -= {number - 1 for d in kept for number in range(d.first[1], d.last[1] + 1)}
    continued = False
    for number, line in enumerate(code):
        if continued or line.lstrip().startswith("#"):
            gone.discard(number)
            continued = line.endswith("\\")
    for number, piece in starts:
        if piece != "\n" and number not in gone:
            lines[number] += piece
    return lines
