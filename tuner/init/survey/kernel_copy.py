"""A copy of a file with only what one kernel needs, for a file whose other parts cannot be built here."""

import re
from collections.abc import Collection
from pathlib import Path

from tuner.backends.cxx.source import read_source
from tuner.init.survey.compiler import Preprocessed, ProbeCompiler
from tuner.init.survey.outline import Declaration, SourceLine
from tuner.init.survey.tokens import Tokens

_PIECE = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])\'|[^\n/"\']+|.', re.DOTALL)
"""A comment, a string or character literal, a newline, or a run of code between those."""
_INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
_TORCH_TYPE = re.compile(r"\w*TensorAccessor\d*|Half|BFloat16|acc_type|opmath_type")
_TOOLKIT_NAMESPACES = {"std", "nvcuda", "cub", "cooperative_groups", "cuda", "thrust"}


def kernel_copy(compiler: ProbeCompiler, file: Preprocessed, kernel: Declaration, template: Tokens) -> bytes:
    """The source's text without the declarations that the kernel and its `template` arguments do not use."""
    outline = file.outline
    specialisations = [d for d in outline.by_name[kernel.names[0]] if d.is_specialisation]
    specialised_tokens = [token for declaration in specialisations for token in declaration.tokens]
    kept = {*specialisations, *outline.used_by(kernel, [*template, *specialised_tokens])}
    mentioned = set(template)
    for declaration in kept:
        mentioned.update(declaration.tokens)

    namespaces = _TOOLKIT_NAMESPACES | {name for d in outline.declarations for name in d.namespace}
    lacks_torch = any(re.match("(torch|ATen|c10)/", header) for header in compiler.missing_headers)
    torch_types = ""
    if lacks_torch and any(map(_TORCH_TYPE.fullmatch, mentioned)):
        torch_types = Path(__file__).with_name("torch_types.cuh").read_text("utf-8")
        namespaces |= {"at", "c10", "torch"}
    usings = [d for d in outline.declarations if d.tokens[0] == "using" and namespaces & set(d.tokens[1:3])]
    kept |= {d for d in usings if d.tokens[1] == "namespace" or d.tokens[-2] in mentioned}

    head = f"// Copied by `tuner init`: {kernel.name} and what it uses. Later edits are not followed.\n"
    body = _copied_text(compiler, file, kept, inlines_headers=_must_inline_headers(compiler, file, kernel))
    return re.sub(r"\n\s*\n", "\n\n", head + torch_types + body).encode("latin-1", errors="replace")


def _must_inline_headers(compiler: ProbeCompiler, file: Preprocessed, kernel: Declaration) -> bool:
    """Whether one of the project's headers has the kernel, or itself includes a header that is missing."""
    for includer, header in file.included.items():
        if includer.file != compiler.path.name:
            continue
        code = read_source((compiler.path.parent / header).resolve(), compiler.include).code
        includes_missing = any(match[1] in compiler.missing_headers for match in _INCLUDE.finditer(code))
        if includes_missing or header == kernel.first.file:
            return True
    return False


def _copied_text(
    compiler: ProbeCompiler, file: Preprocessed, kept: set[Declaration], *, inlines_headers: bool
) -> str:
    """The main file with only the `kept` declarations, and with all of the project's headers inlined or none.

    With only some inlined, their include guards would keep a header that stays from getting what it needs.
    """
    main = compiler.path.name
    seen: set[Path] = set()

    def copy(name: str) -> str:
        path = (compiler.path.parent / name).resolve()
        if path in seen:
            return ""
        seen.add(path)
        data = compiler.text if name == main else read_source(path).files[path]
        own = [d for d in file.outline.declarations if d.first.file == name == d.last.file]
        lines = _blank_out(
            data.decode("latin-1"),
            dropped=[d for d in own if d not in kept],
            kept=[d for d in own if d in kept],
        )
        copied = []
        for number, line in enumerate(lines, 1):
            include = _INCLUDE.match(line)
            header = file.included.get(SourceLine(name, number))
            if not include:
                copied.append(re.sub(r"#\s*pragma\s+once", "", line))
            elif include[1] in compiler.missing_headers:
                copied.append(f"// {include[1]} is left out.")
            elif header and inlines_headers:
                copied.append(copy(header))
            elif was_read_before(include[1], name, path.parent):
                copied.append("")
            else:
                copied.append(line)
        return "\n".join(copied)

    def was_read_before(header: str, includer: str, own_folder: Path) -> bool:
        candidates = {(folder / header).resolve() for folder in (own_folder, *compiler.include)}
        return bool(seen & candidates) or (includer != main and (own_folder / header).is_file())

    return copy(main)


def _blank_out(text: str, dropped: Collection[Declaration], kept: Collection[Declaration]) -> list[str]:
    """The lines of `text`, with those of `dropped` empty. Directives stay, since later code may need them."""
    line_count = text.count("\n") + 1
    pieces = []  # Each with the index of the line that it starts on.
    code = [""] * line_count  # The lines without their comments and literals.
    index = 0
    for piece in _PIECE.findall(text):
        pieces.append((index, piece))
        if not piece.startswith(("//", "/*", '"', "'", "\n")):
            code[index] += piece
        index += piece.count("\n")

    blank: set[int] = set()
    for declaration in dropped:
        index = declaration.first.line - 1
        open_parentheses = 0
        # All of a macro's expansion counts as being on its first line, so its arguments may go on below.
        while index < line_count and (index < declaration.last.line or open_parentheses > 0):
            open_parentheses += code[index].count("(") - code[index].count(")")
            blank.add(index)
            index += 1
    for declaration in kept:
        blank -= set(range(declaration.first.line - 1, declaration.last.line))
    is_continued = False
    for index, line in enumerate(code):
        if is_continued or line.lstrip().startswith("#"):
            blank.discard(index)
            is_continued = line.endswith("\\")

    lines = [""] * line_count
    for index, piece in pieces:
        if piece != "\n" and index not in blank:
            lines[index] += piece
    return lines
