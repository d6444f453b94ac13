"""Loads a Python export, and compiles a program with a C++ one."""

import importlib.util
import subprocess
import sys
from pathlib import Path

STRICT = ["c++", "-std=c++17", "-Wall", "-Wextra", "-Werror", "-pedantic"]


def imported(name):
    for module in [module for module in sys.modules if module.startswith(name)]:
        del sys.modules[module]
    spec = importlib.util.spec_from_file_location(name, f"python/{name}/__init__.py")
    sys.modules[name] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    return package


def run_cpp(code, stdin=""):
    Path("main.cpp").write_text(code)
    subprocess.run(
        [*STRICT, "-Icpp", "-fsanitize=undefined", "-fno-sanitize-recover", "main.cpp", "-o", "main"],
        check=True,
    )
    return subprocess.run(
        ["./main"], input=stdin, capture_output=True, text=True, check=True
    ).stdout.splitlines()
