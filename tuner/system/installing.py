"""Says how to install what is missing, in a command that can be pasted."""

import shlex
import sys
from importlib.util import find_spec

BEFORE_COMMAND = "; run: "
EXTRAS = {
    "cu13": ["cuda-toolkit[nvrtc,nvcc,tileiras,cudart,cccl,crt]>=13.5,<14"],
    "cublas": ["nvmath-python>=1,<2", "nvidia-cublas>=13,<14"],
    "cupti": ["nvidia-cuda-cupti>=13,<14"],
    "cutile": ["cuda-tile>=1.9,<2"],
    "dashboard": ["optuna-dashboard>=0.21,<1"],
    "postgres": ["psycopg[binary]>=3.2,<4"],
    "ray": ["ray>=2.61,<2.62"],
    "triton": ["triton>=3.6,<3.10"],
}
"""As in pyproject.toml. The package itself comes from a checkout, so a command cannot name it."""


def to_install(extra: str, *options: str) -> str:
    """The end of a message. The command is for this very environment, and one that uv made has no pip."""
    python = sys.executable
    start = [python, "-m", "pip", "install"] if find_spec("pip") else ["uv", "pip", "install", "-p", python]
    return BEFORE_COMMAND + shlex.join([*start, *options, *EXTRAS[extra]])
