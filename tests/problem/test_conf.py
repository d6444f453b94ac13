from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SAMPLE_CONF, cli, write_kernel

from tuner import InputError
from tuner.backends.registry import problems_without_device


def configurations(text, kernel="matmul"):
    Path("space.conf").write_bytes(text if isinstance(text, bytes) else text.encode())
    space = problems_without_device(kernel, Path("space.conf"), [], "sm_90")[0].space
    return {space.configuration(row) for row in space.grid()}


def test_the_samples_format_gives_36_with_the_rest_at_their_defaults():
    found = configurations(SAMPLE_CONF)
    assert len(found) == 36
    assert {(c["OCCUPANCY"], c["WORKER_WARPS"], c["GROUP_M"]) for c in found} == {(1, 4, 1)}


def test_the_root_conf_holds_the_samples_tiles_and_load_latencies_among_a_few_hundred():
    space = problems_without_device("matmul", None, [], "sm_90")[0].space
    assert 200 <= space.size <= 600
    assert len(space.members(configurations(SAMPLE_CONF))) == 4 * 3


def test_a_conf_in_the_working_directory_comes_before_the_shipped_one():
    Path("autotuner_search_space.conf").write_text("occupancy 1 2 3\n")
    assert cli("plan", "--json").json["configurations"] == 3


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + SAMPLE_CONF,
        SAMPLE_CONF.replace("\n", "\r\n"),
        SAMPLE_CONF.replace("\n", "\r"),
        SAMPLE_CONF.replace(" ", "\t"),
        SAMPLE_CONF.replace(" ", "\xa0"),
        SAMPLE_CONF.replace(" ", ","),
        SAMPLE_CONF.replace(" ", "; "),
        SAMPLE_CONF.upper(),
        SAMPLE_CONF.replace("\n", "  # why\n\n"),
        SAMPLE_CONF.replace("latency ", "latency = "),
        SAMPLE_CONF.replace("64 64 32", "64x64x32"),
        SAMPLE_CONF.replace("load_latency 2 5 8", "load_latency 2 5\nload_latency 5 8 8"),
    ],
)
def test_other_spellings_give_the_same_space(text):
    assert configurations(text) == configurations(SAMPLE_CONF)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("load_latncy 2", "unknown parameter 'load_latncy'; did you mean 'load_latency'"),
        ("load_latency 11", "LOAD_LATENCY must be from 1 to 10, not 11"),
        ("load_latency", "LOAD_LATENCY has no values"),
        ("load_latency two", "takes a whole number, not 'two'"),
        ("load_latency 2.5", "takes a whole number"),
        ("group_m 8 1,024", "may be one number or two"),
        ("worker_warps 6", "must be one of 4, 8"),
        ("tile 64 64", "tile takes 3 values"),
        ("tile 64 48 32", "TILE_BLOCK_N must be one of"),
        ("tile_block_m 64", "give the group or its parts"),
        ("require TILE_M > 1", "unknown name 'TILE_M'"),
        ("require __import__('os').system('x')", "unknown function"),
        ("require OCCUPANCY > 1 && GROUP_M > 1", "Python's operators"),
        ("My search space", "unknown parameter 'My'"),
    ],
)
def test_a_wrong_line_is_refused_with_its_file_and_line(line, message):
    Path("space.conf").write_text(f"# comment\ntile 64 64 32\n{line}\n")
    ran = cli("optimize", "--conf", "space.conf", "--cache-dir", "cache")
    assert ran.status == 2
    assert ran.err.startswith("error: space.conf:3: ") and message in ran.err
    assert not Path("cache").exists() and not Path("studies").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SAMPLE_CONF.encode("utf-16"), "not UTF-8"),
        (SAMPLE_CONF.encode("utf-16-le"), "not UTF-8"),
        (b"# nothing\n", "no line gives"),
        (b"#" * (2 << 20), "limit of 1 MiB"),
    ],
    ids=["utf16", "utf16 without a mark", "empty", "large"],
)
def test_an_unusable_file_is_refused_with_the_cause(content, message):
    with pytest.raises(InputError, match=message):
        configurations(content)


def test_require_may_use_the_workload_and_any_letter_case():
    found = configurations(SAMPLE_CONF + "REQUIRE tile_block_m * 16 <= M\n")
    assert {c["TILE_BLOCK_M"] for c in found} == {64}


def test_skip_leaves_out_what_it_names_and_only_where_its_parameters_exist():
    found = configurations("kernel tile hopper\nstages 3 4 5\nSKIP stages > 3 and Stage_Bytes > 0\n")
    assert {(c["KERNEL"], c.get("STAGES")) for c in found} == {("tile", None), ("hopper", 3)}


def test_a_conf_beside_the_spec_is_found_by_its_name_unless_a_file_has_that_name():
    assert cli("plan", "--conf=wide", "--json").json["configurations"] > 100
    Path("wide").write_text("occupancy 1 2\n")
    assert cli("plan", "--conf=wide", "--json").json["configurations"] == 2


def test_the_parts_of_a_group_may_be_given_one_by_one():
    found = configurations("tile_block_m 32 64\ntile_block_k 16 64\n")
    assert len(found) == 4 and {c["TILE_BLOCK_N"] for c in found} == {128}


def test_values_keep_the_types_of_the_spec():
    spec = write_kernel(
        "// FAST KIND\n" + "FAST; KIND;", parameters={"FAST": [True], "KIND": ["unsigned", "long"]}
    )
    assert configurations("fast 0 TRUE\nkind LONG\n", spec) == configurations(
        "FAST false true\nKIND long\n", spec
    )
    assert {type(c["FAST"]) for c in configurations("fast 0 1\n", spec)} == {bool}


def test_a_conf_cannot_carry_code_into_a_macro():
    spec = write_kernel("KIND;", parameters={"KIND": ["int"]})
    with pytest.raises(InputError, match="a plain name"):
        configurations('kind system("reboot")\n', spec)


def test_a_conf_can_stand_in_for_the_parameters():
    spec = write_kernel("UNROLL; tile_size;", parameters=None, space="space.conf")
    assert configurations("unroll 1 2\nTILE_SIZE 8\n", spec) == configurations(
        "UNROLL 1 2\ntile_size 8\n", spec
    )
    with pytest.raises(InputError, match="did you mean 'unroll'"):
        configurations("unrol 1 2\n", spec)


WORDS = [
    "tile",
    "occupancy",
    "require",
    "64",
    "2",
    "-1",
    "x",
    "#",
    ",",
    "=",
    "(",
    "M",
    "<",
    "\n",
    "\t",
    "é",
    "1e999",
]


@settings(max_examples=50)
@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=12))
def test_any_text_gives_a_space_or_an_error_that_names_the_file(words):
    try:
        assert all(len(c) == 8 for c in configurations(" ".join(words)))
    except InputError as error:
        assert str(error).startswith("space.conf")


@settings(max_examples=25)
@given(st.lists(st.lists(st.integers(1, 32), min_size=1), min_size=1, max_size=4))
def test_repeated_lines_add_values(lines):
    found = configurations("".join(f"occupancy {' '.join(map(str, line))}\n" for line in lines))
    assert sorted(c["OCCUPANCY"] for c in found) == sorted({value for line in lines for value in line})
