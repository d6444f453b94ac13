"""`tuner script` runs a program as Python would, with the tuner in place."""

import subprocess
import sys
from pathlib import Path

import pytest

from tuner.system.errors import InputError
from tuner.triton_autotune.settings import JOBS, STORED_ONLY, Settings

PROGRAM = """
import multiprocessing, os, sys
import neighbour

def show(who):
    assert "triton" not in sys.modules
    from triton.runtime import Autotuner
    print(who, Autotuner.run.__module__, os.environ["TUNER_STORAGE"], flush=True)

if __name__ == "__main__":
    os.chdir("/")
    assert os.path.exists(__file__)
    show(sys.argv[1:])
    child = multiprocessing.get_context("spawn").Process(target=show, args=["child"])
    child.start()
    child.join()
    sys.exit(7)
"""


def script(*words):
    command = [sys.executable, "-m", "tuner", "script", *words]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_program_keeps_its_arguments_imports_children_and_exit_status():
    Path("my code").mkdir()
    Path("my code/train.py").write_text(PROGRAM)
    Path("my code/neighbour.py").touch()
    ran = script("--storage", "own.db", "my code/train.py", "--storage", "a b", "-h")
    setup = f"tuner.triton_autotune.autotuner {Path('own.db').absolute()}"
    assert ran.stdout.splitlines() == [f"['--storage', 'a b', '-h'] {setup}", f"child {setup}"], ran.stderr
    assert (ran.returncode, ran.stderr) == (7, "tuner: no kernel with several configurations was called\n")


def test_a_module_runs_too_and_a_missing_file_is_named():
    Path("job.py").write_text("import sys; print(__name__, sys.argv[1:])")
    assert script("-m", "job", "-m").stdout == "__main__ ['-m']\n"
    missing = script("job")
    assert missing.returncode == 2 and "job: no such file" in missing.stderr


@pytest.mark.parametrize(("name", "value"), [(STORED_ONLY, "maybe"), (JOBS, "0"), (JOBS, "many")])
def test_a_bad_setting_is_named(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=f"{name}.*'{value}'"):
        Settings.read()
