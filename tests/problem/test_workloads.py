from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuner import InputError
from tuner.backends.registry import load_kernel
from tuner.problem.spec.workloads import resolve_workloads

MATMUL = load_kernel("matmul")
CLEAN = "M,N,K,weight\n128,256,512,1\n1,4096,64,2.5\n"
EXPECTED = [((128, 256, 512), 1.0), ((1, 4096, 64), 2.5)]


def read(text):
    Path("shapes.csv").write_bytes(text.encode())
    return [
        (tuple(w.workload.values()), w.weight or 1) for w in resolve_workloads(MATMUL, [Path("shapes.csv")])
    ]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace("2.5", "2,5"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.swapcase(),
        CLEAN.replace("weight", "weight,Layer").replace("2.5", "2.5,decode"),
        "Our shapes, for Q3\n,,,\n" + CLEAN + ",,,\n\n",
        CLEAN.replace("\n", ",,\n"),
        '"K","M","N","Weight"\n"512","128.0","256",""\n64,1,4096,2.5',
        "M,N,K,weight\n128,256,512,1\n1,4096,64,2\n1,4096,64,0.5\n",
    ],
)
def test_files_as_spreadsheets_save_them(text):
    assert read(text) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("M,N\n1,2\n", "shapes.csv:1: no column for K"),
        ("M,N,K,wieght\n1,2,3,4\n", "shapes.csv:1: unknown column 'wieght'; did you mean 'weight'"),
        ("M,N,K,m\n1,2,3,4\n", "the column 'M' is there twice"),
        ("M,N,K\n1,2,3\n1,,3\n", "shapes.csv:3: N takes a whole number"),
        ("M,N,K\n1,4,096,3\n", "shapes.csv:2: a value stands in a column that has no name"),
        ("M;N;K\n1;4.000;3\n", "shapes.csv:2: N is '4.000'; write it without a separator"),
        ("M,N,K,weight\n1,2,3,-1\n", "shapes.csv:2: a weight cannot be negative"),
        ("M,N,K\n1,2,3\n#REF!,2,3\n", "shapes.csv:3: M takes a whole number, not '#REF!'"),
        ("M,N,K\n1,0,3\n", "shapes.csv:2: N must be at least 1"),
        ("1,2,3\n", "no header row"),
        ("M,N,K\n", "no rows"),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_shapes_by_size_and_by_name():
    found = resolve_workloads(MATMUL, ["17x33X65", "K=8"])
    assert [w.workload for w in found] == [{"M": 17, "N": 33, "K": 65}, {"M": 1024, "N": 4096, "K": 8}]


@pytest.mark.parametrize("shape", ["1x2", "0x1x1", "axbxc", "1x2x3x4", "-1x2x3", "1.5x2x3"])
def test_a_wrong_shape_is_refused(shape):
    with pytest.raises(InputError, match="matmul takes MxNxK"):
        resolve_workloads(MATMUL, [shape])


@given(st.lists(st.tuples(*[st.integers(1, 10**6)] * 3), min_size=1, unique=True), st.sampled_from(",;\t|"))
def test_any_shapes_survive_any_separator(shapes, separator):
    text = "\n".join(separator.join(map(str, row)) for row in ["MNK", *shapes])
    assert [shape for shape, _ in read(text)] == shapes


@given(st.text('MNK,;"\n\r\t12.x\0', max_size=40))
def test_any_text_gives_workloads_or_an_error_that_names_the_file(text):
    try:
        assert read("M,N,K\n" + text)
    except InputError as error:
        assert str(error).startswith("shapes.csv")


def test_a_column_of_notes_is_ignored_unless_it_may_be_a_variable_that_has_no_column():
    stencil = load_kernel("stencil_host")
    Path("shapes.csv").write_text("WIDTH,HEIGHT,note\n64,32,first layer\n")
    assert resolve_workloads(stencil, "shapes.csv")[0].workload["HEIGHT"] == 32
    Path("shapes.csv").write_text("WIDTH,HEIGHT,precision\n64,32,float64\n")
    with pytest.raises(InputError, match="unknown column 'precision'"):
        resolve_workloads(stencil, "shapes.csv")
