"""Lets a program that runs on the CPU be watched as if it ran kernels."""

import subprocess
from pathlib import Path

from tuner.backends.command.libraries import find_cupti

DECLARATIONS = """
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#include <sys/wait.h>
void launch(const char* name, int time_us, int error);
void copy_back(void* values, size_t bytes);
void copy_back_2d(void* values);
void copy_back_in_a_graph(void* values);
"""


def build(folder):
    """Returns the flags that link a program with it. watch.c takes the libraries that are loaded already."""
    include = Path(find_cupti()).parents[1] / "include"
    shared = ["c++", "-shared", "-fPIC", "-w"]
    source = Path(__file__).with_name("cupti.cpp")
    cupti = folder / "libcupti.so.13"
    subprocess.run([*shared, f"-I{include}", source, "-Wl,-soname,libcupti.so.13", "-o", cupti], check=True)
    flags = f"-L{folder} -Wl,-rpath,{folder},--no-as-needed -l:libcupti.so.13"
    driver = [*flags.split(), "-Wl,-soname,libcuda.so.1", "-o", folder / "libcuda.so.1"]
    subprocess.run([*shared, "-x", "c", "/dev/null", *driver], check=True)
    return f"{flags} -l:libcuda.so.1"
