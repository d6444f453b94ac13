"""Whatever a script's function leans on is part of its study's fingerprint."""

import sys
from pathlib import Path

import pytest

from tuner.backends.function.given import source_of

SCRIPTS = {
    "a constructor": "class P:\n  def __init__(self): self.k = {}\ndef f(x): return P().k * x",
    "parsed arguments": "import argparse\nargs = argparse.Namespace(k={})\ndef f(x): return args.k * x",
    "a dict that it writes to": "S = dict(k={})\ndef f(x):\n  S['last'] = x\n  return S['k'] * x",
    "an argument's name": "def g(a{0}, b): return a{0} - b\ndef f(x): return g(x, 1)",
    "a layer of PyTorch": "from torch import nn\nm = nn.Sequential(nn.Softmax({}))\ndef f(x): return m(x)",
}


def digests(text):
    names = {"__name__": "__main__"}
    exec(text, names)
    return source_of(names["f"]).digests


@pytest.mark.parametrize("kind", SCRIPTS)
def test_an_edit_of_a_script_shows(kind):
    if "PyTorch" in kind:
        pytest.importorskip("torch")
    script = SCRIPTS[kind]
    assert digests(script.format(2)) == digests(script.format(2)) != digests(script.format(3))


def test_an_edit_of_a_module_that_is_imported_by_name_shows(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(Path.cwd()), *sys.path])
    script = "import importlib\ndef f(x): return importlib.import_module('by_name').K * x"
    Path("by_name.py").write_text("K = 2")
    before = digests(script)
    Path("by_name.py").write_text("K = 3")
    assert digests(script) != before
