"""A program's builds are never stale or mixed, and its constants are tuned where they stand."""

import gc
import os
import subprocess
import tracemalloc
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from support import cli, write_kernel

import tuner
from tuner.problem.spec.definitions import definitions_in, rewritten

TOOK = r"took (\d+)"
PRINTS = '#include <stdio.h>\nint main() { printf("took %d", COST); }\n'
INTO_BUILD_DIR = {"build": ["make", "B={B}", "OUT={build_dir}"], "run": ["{build_dir}/p"], "time_ms": TOOK}


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(
            (text if isinstance(text, str) else yaml.safe_dump(text, sort_keys=False)).encode()
        )


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def best_ms(spec="app/spec.yaml", **options):
    result = tuner.optimize(spec, iters=1, **options)
    return result.best.time_ms, result.results[0].measured_now


def write_app(folder="app", include="../common/cost.tpp"):
    write({
        f"{folder}/Makefile": "all:\n\tcc $(CFLAGS) $(EXTRA) -DB=$(B) $(wildcard *.c) -o $(OUT)/p\n",
        f"{folder}/main.c": f'#include "{include}"\n{PRINTS}',
        f"{folder}/spec.yaml": {"parameters": {"B": [1]}, "command": INTO_BUILD_DIR},
        "common/cost.tpp": "#ifndef COST\n#define COST 10\n#endif",
    })  # fmt: skip


def test_an_edit_of_any_file_that_was_read_starts_a_new_study_and_undoing_it_leads_back():
    write_app()
    assert best_ms() == (10, 1) and best_ms() == (10, 0)
    before = Path("common/cost.tpp").read_text()
    write({"common/cost.tpp": "#define COST 20"})
    assert "cost.tpp changed" in cli("export", "-o", "out").err
    assert "since ../common/cost.tpp changed" in cli("optimize", "app/spec.yaml", "--iters=1").err
    assert best_ms() == (20, 0) and best_ms(storage="new.db") == (20, 1)
    write({"common/cost.tpp": before})
    assert best_ms() == (10, 0)
    assert cli("export", "-o", "out", "--json").json["entries"][0]["time_ms"] == 10


@pytest.mark.parametrize("variable", ["CFLAGS", "EXTRA"])
def test_the_environment_counts_where_the_build_may_use_it(monkeypatch, variable):
    write_app()
    assert best_ms() == (10, 1)
    monkeypatch.setenv("UNRELATED", "1")
    assert best_ms() == (10, 0)
    monkeypatch.setenv(variable, "-DCOST=7 -DSECRET=hunter2")
    assert best_ms() == (7, 1) and b"hunter2" not in Path("studies/tuner.db").read_bytes()


def test_another_project_with_the_same_makefile_and_a_new_source_get_their_own_builds():
    for folder, cost in {"app": 3, "other": 4}.items():
        write_app(folder, "own.txx")
        write({f"{folder}/own.txx": f"#define COST {cost}"})
        assert best_ms(f"{folder}/spec.yaml") == (cost, 1)
    write({"app/more.c": "int unused;"})
    assert best_ms() == (3, 1)


def test_a_module_that_only_one_configuration_imports_counts():
    script = "import sys\nprint('took', 9 if sys.argv[1] == '1' else __import__('fast').COST)"
    command = {"run": ["env", "-u", "PYTHONDONTWRITEBYTECODE", "python3", "run.py", "{B}"], "time_ms": TOOK}
    write({"app/run.py": script, "app/spec.yaml": {"parameters": {"B": [1, 2]}, "command": command}})
    for cost in (5, 33):
        write({"app/fast.py": f"COST = {cost}"})
        subprocess.run(["python3", "-m", "compileall", "-q", "app"], check=True)
        assert best_ms() == (min(cost, 9), 2)


def test_objects_beside_the_sources_are_each_builds_own_and_the_users_stay():
    write({
        "app/Makefile": "all: main.o\n\tcc main.o -o $(OUT)/p\nmain.o: main.c\n\tcc -DCOST=$(B) -c main.c\n",
        "app/main.c": PRINTS,
        "app/spec.yaml": {"parameters": {"B": [8, 1, 4]}, "command": INTO_BUILD_DIR},
    })  # fmt: skip
    for storage in ("clean.db", "stale.db"):
        before = files_in("app")
        result = tuner.optimize("app/spec.yaml", iters=1, storage=storage, cache_dir=f"{storage}.cache")
        assert all(m.time_ms == m.params["B"] for m in result.measurements) and files_in("app") == before
        subprocess.run(["make", "-C", "app", "B=77", "OUT=."], check=True, capture_output=True)


def test_an_export_and_a_database_below_the_spec_do_not_outdate_it():
    write_app(".", "common/cost.tpp")
    write({"spec.yaml": {"parameters": {"B": [1]}, "command": INTO_BUILD_DIR | {"files": ["."]}}})
    assert cli("optimize", "spec.yaml", "--export=tuned", "--iters=1", "--cache-dir=.cache").status == 0
    assert best_ms("spec.yaml", cache_dir=".cache") == (10, 0)


def test_another_kernels_export_in_that_folder_does_not_outdate_it_either():
    kernel = write_kernel()
    write_app()
    write({"app/spec.yaml": {"parameters": {"B": [1]}, "command": INTO_BUILD_DIR | {"files": ["."]}}})
    assert best_ms("app/spec.yaml") == (10, 1)
    assert cli("optimize", kernel, "--export=app/tuned", "--export-format=cpp").status == 0
    assert cli("export", "app/spec.yaml", "-o", "app/tuned").status == 0
    assert best_ms("app/spec.yaml") == (10, 0)


def test_a_missing_compiler_is_tried_again(monkeypatch):
    write_app()
    write(
        {
            "app/Makefile": "all:\n\tlater-cc main.c -o $(OUT)/p\n",
            "bin/cc": '#!/bin/sh\nexec /usr/bin/cc "$@"',
        }
    )
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{Path('bin').resolve()}")
    assert "later-cc: No such file" in cli("optimize", "app/spec.yaml").err
    Path("bin/cc").rename("bin/later-cc").chmod(0o755)
    assert best_ms() == (10, 1)


def test_a_run_that_fails_on_a_full_disk_is_no_result():
    command = {"run": ["sh", "-c", "test -e roomy || head -c 9 /dev/zero > /dev/full", "{B}"]}
    write({"spec.yaml": {"parameters": {"B": [1]}, "command": command}})
    ran = cli("optimize", "spec.yaml")
    assert ran.status == 3 and "full disk" in ran.err
    Path("roomy").touch()
    assert tuner.optimize("spec.yaml", iters=1).results[0].counts == {"ok": 1}


def test_memory_does_not_grow_with_the_sum_of_the_builds():
    build = ["sh", "-c", "head -c 2000000 /dev/urandom > {build_dir}/{B}"]
    command = {"build": build, "run": ["echo", "took {B}{build_dir}"], "time_ms": TOOK}
    write({"spec.yaml": {"parameters": {"B": list(range(1, 41))}, "command": command}})
    gc.disable()
    tracemalloc.start()
    try:
        tuner.optimize("spec.yaml", iters=1, jobs=1, sampler="grid")
        assert tracemalloc.get_traced_memory()[1] < 40e6
    finally:
        tracemalloc.stop()
        gc.enable()


SIZES = "\ufeff#define TILE 8U  // Rows at a time, \u00e9.\r\n// #define TILE 9\r\n"
MAIN = """#include <stdio.h>
#include <stdlib.h>
#include "sizes.h"
int other(void);
int main() {
  const int offset = 1, unroll = 1;
  _Static_assert(TILE != 64, "too large");
  fclose(fopen("result.bin", "w"));
  printf("took %d", offset + abs((int)TILE - 32) + abs(unroll - 4) + other());
}"""


def write_solver(build, run="./solver", **command):
    command = {
        "build": build,
        "run": [run],
        "constants": ["sizes.h", "src/main.c"],
        "time_ms": TOOK,
        **command,
    }
    write({
        "app/sizes.h": SIZES,
        "app/src/main.c": MAIN,
        "app/src/other.c": "int other(void) { return 0; }",
        "app/result.bin": "x" * 3_000_000,
        "app/spec.yaml": {"parameters": {"TILE": [8, 32, 64], "unroll": [1, 4]}, "command": command},
    })  # fmt: skip


def tune_and_apply():
    before = files_in("app")
    ran = cli("optimize", "app/spec.yaml", "--iters=1", "--export=tuned", "--export-format=patch", "--json")
    assert ran.first["counts"] == {"ok": 4, "compile_error": 2}, ran.err
    assert (ran.first["best"]["time_ms"], ran.first["best"]["default_ms"]) == (1, 28)
    assert files_in("app") == before
    subprocess.run(["git", "apply", *Path("tuned").resolve().glob("*.patch")], cwd="app", check=True)
    assert Path("app/sizes.h").read_bytes() == SIZES.replace("8U", "32U").encode()
    assert Path("app/src/main.c").read_text() == MAIN.replace("unroll = 1", "unroll = 4")
    assert "tune again" in cli("export", "--format=patch", "-o", "again").err
    assert "tuned holds a patch export, which cannot" in cli("export", "-o", "tuned").err


@pytest.mark.parametrize("needs", ["src/%.c", ""], ids=["without headers", "without anything"])
def test_constants_are_tuned_with_make_which_reuses_what_they_do_not_change(needs):
    log = Path("compiled").resolve()
    write_solver(["make"])
    rule = f"main.o other.o: %.o: {needs}\n\techo $@ >> {log}; cc -I. -c src/$*.c\n"
    write({"app/Makefile": f"solver: main.o other.o\n\tcc $^ -o $@\n{rule}"})
    subprocess.run(["git", "init", "-q"], check=True)
    tune_and_apply()
    assert log.read_text().count("other.o") == (1 if needs else 4)


def test_a_makefile_that_works_only_from_nothing_is_built_so():
    write_solver(["make"])
    write({"app/Makefile": "solver: main.o other.o\n\tcc $? -o $@\n%.o: src/%.c\n\tcc -I. -c $<\n"})
    tune_and_apply()


def test_constants_are_tuned_in_a_cmake_folder_that_the_user_has_configured_and_built():
    if not subprocess.run(["sh", "-c", "command -v cmake"], capture_output=True, check=False).stdout:
        pytest.skip("needs CMake")
    write_solver(["cmake", "--build", "out"], "out/solver")
    project = "cmake_minimum_required(VERSION 3.16)\nproject(s C)\ninclude_directories(.)\n"
    targets = "add_library(other SHARED src/other.c)\nadd_executable(solver src/main.c)\n"
    write({"app/CMakeLists.txt": f"{project}{targets}target_link_libraries(solver other)\n"})
    subprocess.run(
        "cmake -B out && cmake --build out", shell=True, cwd="app", check=True, capture_output=True
    )
    tune_and_apply()


def test_a_build_that_writes_beside_the_copy_is_stopped_and_told_of_root():
    build = ["sh", "-c", "cc -I. src/*.c -o ../bin/solver"]
    write_solver(build, "../bin/solver")
    write({"bin/solver": "the user's"})
    ran = cli("optimize", "app/spec.yaml")
    assert ran.status == 2 and "command.root" in ran.err
    write_solver(build, "../bin/solver", root="..")
    tune_and_apply()
    assert Path("bin/solver").read_text() == "the user's"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("#define TILES 8", "did you mean 'TILES'"),
        ("#define TILE (2 * 4)", "gives it a plain number"),
        ("#define TILE 8\n#define TILE 16", "8 at k.h:1, 16 at k.h:2"),
    ],
)
def test_a_constant_that_cannot_be_set_is_named(source, message):
    write(
        {
            "k.h": source,
            "spec.yaml": {"parameters": {"TILE": [8]}, "command": {"run": ["x"], "constants": ["k.h"]}},
        }
    )
    ran = cli("plan", "spec.yaml")
    assert ran.status == 2 and message in ran.err


FORMS = [
    "#define {} {}",
    "  #  define {}\t({}u) /* 5 */",
    "static const unsigned int {} = {}U;",
    "constexpr auto {}{{{}}};",
    "void f(const int n) {{ int const {} = {}; }}",
    "const int a = g(1, 2), {} = {}, z = a;",
    "enum {{ e, {} = {} }};",
]
DECOYS = [
    "// #define K0 1",
    'auto s = "const int K0 = 1;";',
    "/* const int K0 = 1; */",
    "int K0 = 1;",
    "#define K0(x) 1",
    "void f(const int K0 = 1);",
    "const int K0 = 1 + n;",
    "void g(const int a, int K0 = 1, int b = 2);",
    "#define K0 1 + 1",
]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from(FORMS), st.sampled_from(DECOYS), st.integers(0, 10**6)), max_size=6),
    st.sampled_from(["\n", "\r\n"]),
)
def test_definitions_are_found_among_decoys_and_only_their_digits_change(parts, ending):
    def text(offset):
        lines = [
            f"{decoy}\n{form.format(f'K{n}', value + offset)}\n"
            for n, (form, decoy, value) in enumerate(parts)
        ]
        return "".join(lines).replace("\n", ending).encode()

    found = definitions_in(text(0))
    assert [(d.name, d.value, d.line) for d in found] == [
        (f"K{n}", p[2], 2 * n + 2) for n, p in enumerate(parts)
    ]
    assert rewritten(text(0), found, {d.name: d.value + 7 for d in found}) == text(7)
