"""What a C++ compiler is given for a program, and running one that is a command."""

import json
import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from tuner.records.build import CompileFailure, Program, Toolchain
from tuner.system.files import lack_of_room
from tuner.system.process import describe_exit


def options_of(program: Program) -> list[str]:
    # Relative folders keep the project's own path out of nvcc's command lines, which it gives to a shell.
    folders = [".", *(os.path.relpath(folder, program.path.parent) for folder in program.include)]
    standard = [] if any(re.match("--?std", flag) for flag in program.flags) else ["-std=c++20"]
    return [*standard, *(f"-I{folder}" for folder in folders), *program.flags]


def unit_of(program: Program, exports: str) -> bytes:
    """The source, with its macros as #define lines: as -D flags, nvcc would split them and run a shell.

    `exports` follows it, to make the compiler emit the kernels. NVRTC is told their names through its API.
    """
    macros = "".join(f"#define {name} {text}\n" for name, text in program.macros)
    undone = "".join(f"#undef {name}\n" for name, _ in program.macros)
    head = f"{macros}#line 1 {json.dumps(program.path.name, ensure_ascii=False)}\n"
    tail = f'\n\n{undone}#ifndef __CUDACC_RTC__\n#line 1 "kernel.name"\n{exports}\n#endif\n'
    return head.encode() + program.text + tail.encode()


def run_compiler(
    command: Sequence[str], toolchain: Toolchain, scratch: Path, stdin: bytes = b"", log: str = ""
) -> tuple[bytes, str]:
    """Returns what it writes, and `log` with its messages added."""
    (output := scratch / "kernel.bin").unlink(missing_ok=True)
    environment = os.environ | toolchain.environment | {"TMPDIR": str(scratch), "LANGUAGE": "en"}
    result = subprocess.run(
        [*command, "-o", output], input=stdin, capture_output=True, env=environment, check=False
    )
    log += (result.stdout + result.stderr).decode(errors="replace")
    if result.returncode or not output.exists():
        ending = f"{Path(command[0]).name} ended with {describe_exit(result.returncode)}"
        log = "\n".join(filter(None, [log, ending, lack_of_room(scratch)]))
        raise CompileFailure(log, repeatable=result.returncode >= 0)
    return output.read_bytes(), log
