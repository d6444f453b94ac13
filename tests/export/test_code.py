"""The generated C++, really compiled, and the generated Python. The studies' times are made up."""

import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from exported import STRICT, imported, run_cpp
from pretend import pretend_tuned
from support import ROOT, cli, write_kernel

from tuner import InputError
from tuner.backends.registry import BACKENDS
from tuner.export.cpp_syntax import literal, translate
from tuner.export.package._arrays import from_dlpack
from tuner.problem.expressions import Expression


def mixed_kernel():
    size = {"block": "32 * A", "shared_bytes": "4 * M % 4096"}
    return write_kernel(
        "static_assert(EVEN + STEP + sizeof(DEFAULT) > 0);",
        "cuda",
        parameters={"A": [1, 2, 4], "DEFAULT": ["int", "long"]},
        default={"A": 1},
        workloads=[{"N": 64, "M": 8, "DTYPE": "float32"}, {"DTYPE": "int32"}],
        constraints=["A <= N", "M != 13 or A * M / 2 < 7", "A * 1024 < device.max_shared_bytes"],
        defines={"EVEN": "M % 2 == 0", "STEP": "gcd(N, 4)"},
        reuse=["N % STEP == 0"],
        arguments=[
            {"name": "y", "dtype": "DTYPE", "shape": ["M", "N"], "role": "output"},
            {"name": "x", "dtype": "float32", "shape": ["N"]},
            {"name": "n", "dtype": "int32", "value": "N"},
        ],
        launch=[{"zero": "y", "when": "A == 4"}, {"grid": ["ceil_div(N, A)", "min(M, 70000)"], **size}],
    )


def test_cpp_and_python_choose_and_plan_alike():
    winners = [
        ("sm_80", {"N": 64, "M": 8}, {"A": 2}),
        ("sm_90", {"N": 64, "M": 8}, {"A": 4, "DEFAULT": "long"}),
        ("sm_90", {"N": 4096, "M": 8}, {"A": 2}),
        ("sm_90", {"N": 4100, "M": 1000}, {"A": 4}),
        ("sm_90", {"N": 7, "M": 3}, {"A": 4}),
        ("sm_90", {"N": 66, "M": 8}, {"A": 1}),
        ("sm_90", {"N": 64, "M": 8, "DTYPE": "int32"}, {"A": 2}),
    ]
    pretend_tuned(mixed_kernel(), winners)
    package, source = imported("twice_tuned"), random.Random(0)

    def size():
        return source.choice([source.randint(1, 16), source.randint(1, 5000), 4 * source.randint(1, 2**30)])

    queries = [(90, w["N"], w["M"], w.get("DTYPE", "float32")) for _, w, _ in winners[1:]]
    queries += [
        (
            source.choice([75, 80, 86, 90, 90, 90, 120]),
            size(),
            size(),
            source.choice(["float32"] * 4 + ["int32", "other"]),
        )
        for _ in range(3000)
    ]

    def in_python(arch, n, m, dtype):
        line = ""
        try:
            line = str(package._table.entries.index(package.select(arch, N=n, M=m, DTYPE=dtype)))
            ((grid, block, _, shared_bytes),) = package.sizes(arch, N=n, M=m, DTYPE=dtype)
            return f"{line} {grid[0]} {grid[1]} {block[0]} {shared_bytes}"
        except package.Refused:
            return line or "-1"

    in_cpp = run_cpp(
        """#include "twice_policy.hpp"
        #include <iostream>
        #include <string>
        using namespace twice_tuned;
        template <int A> struct Kernel { static constexpr int a = A; };
        constexpr Policy tuned = select(90, {64, 8, "float32"});
        static_assert(Kernel<tuned.a>::a == 4 && tuned.default_ == "long");
        static_assert(plan(tuned, {64, 8, "float32"}).steps[0].zero_bytes == 2048);
        static_assert(select(86, {64, 8, "float32"}).a == 2 && select(75, {64, 8, "float32"}).a == 1);
        static_assert(!plan(tuned, {1 << 30, std::int64_t{1} << 40, "float32"}));
        static_assert(!plan(tuned, {2, 8, "float32"}));
        int main() {
          int arch; std::int64_t n, m; std::string dtype;
          while (std::cin >> arch >> n >> m >> dtype) {
            Policy policy = select(arch, {n, m, dtype});
            std::cout << policy.entry;
            if (Plan p = plan(policy, {n, m, dtype})) {
              const Step& s = p.steps[1];
              std::cout << ' ' << s.grid[0] << ' ' << s.grid[1] << ' ' << s.block[0] << ' ' << s.shared_bytes;
            }
            std::cout << '\\n';
          }
        }""",
        "\n".join(" ".join(map(str, query)) for query in queries),
    )
    assert in_cpp == [in_python(*query) for query in queries]
    assert {line.split()[0] for line in in_cpp} == set(map(str, range(-1, len(winners) + 1)))
    for _, workload, params in winners[1:]:
        assert package.select(90, **{"DTYPE": "float32"} | workload).constants.items() >= params.items()


def test_a_winner_is_not_used_where_its_conditions_fail():
    spec = write_kernel(language="cuda", parameters={"A": [16, 128]}, constraints=["N % A == 0"])
    pretend_tuned(spec, [("sm_90", {"N": 128}, {"A": 128}), ("sm_90", {"N": 4112}, {"A": 16})])
    package = imported("twice_tuned")
    assert [package.select(90, N=n).constants["A"] for n in (256, 144)] == [128, 16]
    with pytest.raises(package.Refused, match="tune one like it"):
        package.select(90, N=17)


def test_expressions_mean_in_cpp_what_they_mean_in_python():
    source, values = random.Random(1), {"A": -7, "B": 2**20, "Z": 0}
    forms = [
        *(f"({{}} {op} {{}})" for op in ["+", "-", "*", "/", "//", "%", "<", "<=", "==", "!=", "and", "or"]),
        "({} if {} else {})",
        "ceil_div({}, {})",
        "round_up({}, {})",
        "max({}, {}, {})",
        "abs({})",
        "int({})",
        "(not {})",
        "(-{})",
        "gcd(int({}), 12)",
        "(int({}) >> 2)",
        "(int({}) & 5 | 8 ^ 1 << 3)",
        "({} in (0, 3))",
        "(A ** 3 + {})",
    ]

    def text(depth):
        form = source.choice(forms) if depth else source.choice([*values, "3", "True", "0.5"])
        return form.format(*(text(depth - 1) for _ in range(form.count("{}"))))

    expressions = [Expression(text(2), "here", values) for _ in range(300)]

    def in_python(expression):
        try:
            return pytest.approx(float(expression(values)))
        except InputError:
            return None

    lines = "".join(f"show({translate(e, {n: str(v) for n, v in values.items()})});\n" for e in expressions)
    numbers = (ROOT / "tuner/export/numbers.hpp").read_text()
    found = run_cpp(f"""#include <cstdint>\n#include <cstdio>\n#include <string_view>\n{numbers}
        void show(Number x) {{ x.ok ? printf("%.17g\\n", x.value) : puts(""); }}
        static_assert(!multiply(number(largest), number(2)).ok && !add(number(largest), number(1)).ok);
        int main() {{ {lines} }}""")
    assert [float(line) if line else None for line in found] == list(map(in_python, expressions))


def test_text_stays_text_in_cpp():
    text = 'a"; exit(1); // \\ ??/ é 7'
    assert run_cpp(f"#include <cstdio>\nint main() {{ puts({literal(text)}); }}") == [text]


def test_the_matmuls_exports_compile_import_nothing_of_ours_and_verify_without_a_gpu():
    pretend_tuned("matmul", [("sm_90", "1024x4096x1024", {})])
    include = [f"-isystem{folder}" for folder in BACKENDS["cuda"].find_toolchain("nvrtc").include]
    subprocess.run([*STRICT, "-Icpp", *include, "-c", ROOT / "examples/cpp/main.cpp"], check=True)
    code = "import sys; sys.path.insert(0, 'python'); import matmul_tuned as m;"
    code += "print(m.sizes(90, M=200, N=128, K=8))"
    bare = subprocess.run(
        [sys.executable, "-I", "-S", "-c", code], capture_output=True, text=True, check=True
    )
    assert bare.stdout == "[((2, 1, 1), (1, 1, 1), (1, 1, 1), 0)]\n"
    assert [path.read_bytes()[:4] for path in Path("cpp/cubins").iterdir()] == [b"\x7fELF"]
    assert cli("verify", "cpp").status == 0


def test_a_cubin_other_than_the_measured_one_is_never_exported(monkeypatch):
    pretend_tuned(write_kernel(language="cuda"), [("sm_90", {"N": 8}, {})], keeps=False)
    monkeypatch.setattr("tuner.backends.cuda.backend.Cuda.compiler_of", lambda *_: "nvcc")
    ran = cli("export", "--format=cpp", "-o", "again")
    assert ran.status == 2 and "does not build the cubin" in ran.err


def test_any_dlpack_array_is_read():
    array = np.zeros((4, 6), np.float16)
    assert from_dlpack(array[1:]) == (array[1:].ctypes.data, ((3, 6), "float16", -1, True))
    assert from_dlpack(array.T)[1][3] is False


KEYWORDS = ["typeid", "decltype", "noexcept", "nullptr", "thread_local", "co_await", "xor_eq", "__null"]


def test_a_cubin_is_chosen_only_where_it_runs():
    spec = write_kernel(
        "__shared__ float held[1024]; held[n] = *x; __syncthreads(); *y = held[A];",
        "cuda",
        kernel={"flags": ["{TARGET}"]},
        parameters={"A": [1, 2], "KIB": [95, 96], "TARGET": ["", "-arch=sm_100a", "-arch=sm_120f"]},
        launch={"grid": 1, "block": 32, "shared_bytes": "KIB * 1024"},
    )
    winners = [
        ("sm_80", {"N": 8}, {"KIB": 96}),
        ("sm_80", {"N": 999}, {"KIB": 95}),
        ("sm_87", {"N": 8}, {"KIB": 96}),
        ("sm_100", {"N": 8}, {"TARGET": "-arch=sm_100a"}),
        ("sm_120", {"N": 8}, {"TARGET": "-arch=sm_120f"}),
    ]
    pretend_tuned(spec, winners)
    package = imported("twice_tuned")
    # With the static 4 KiB, 95 just fits the 99 of sm_86, sm_89 and sm_120.
    chosen = {80: 0, 86: 1, 87: 2, 89: 1, 100: 3, 103: -1, 120: 4, 121: 4}
    for arch, entry in chosen.items():
        if entry < 0:
            with pytest.raises(package.Refused):
                package.select(arch, N=8)
        else:
            assert package.select(arch, N=8) is package._table.entries[entry]
    tests = " && ".join(f"select({arch}, {{8}}).entry == {entry}" for arch, entry in chosen.items())
    run_cpp(
        f'#include "twice_policy.hpp"\nusing namespace twice_tuned;\nstatic_assert({tests});\nint main() {{}}'
    )


def test_keywords_as_names_and_shapes_that_use_parameters():
    spec = write_kernel(
        "",
        "cuda",
        parameters={"A": [1, 2], "PARTS": [4, 6]} | {name: [1] for name in KEYWORDS[:5]},
        only_for={"A == 2": ["PARTS"]},
        workloads=[{"N": 8} | dict.fromkeys(KEYWORDS[5:], 1)],
        arguments=[
            {"name": "y", "dtype": "float32", "shape": ["PARTS", "N"], "role": "output"},
            {"name": "x", "dtype": "float2", "shape": ["N"]},
            {"name": "static_cast", "dtype": "int32", "value": " + ".join(KEYWORDS)},
        ],
    )
    pretend_tuned(spec, [("sm_90", {"N": 8}, {"A": 1}), ("sm_90", {"N": 800}, {"A": 2, "PARTS": 6})])
    package, others = imported("twice_tuned"), dict.fromkeys(KEYWORDS[5:], 1)
    assert package.shapes(90, N=9, **others) == {"y": (1, 9), "x": (9, 2)}
    assert package.shapes(90, N=900, **others)["y"] == (6, 900)
    run_cpp("""#include "twice_policy.hpp"
        using namespace twice_tuned;
        constexpr Plan planned(int n) { return plan(select(90, {n, 1, 1, 1}), {n, 1, 1, 1}); }
        static_assert(planned(9) && planned(9).y_bytes == 36 && planned(900).y_bytes == 6 * 3600);
        static_assert(planned(9).static_cast_ == 8 && select(90, {9, 1, 1, 1}).typeid_ == 1);
        int main() {}""")
