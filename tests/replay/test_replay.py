import gzip
import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, SAMPLE_CONF, bowl, cli, finish, start, write_kernel, write_table

import tuner
from tuner.records.measurement import STATUSES, Measurement
from tuner.records.values import Configuration
from tuner.replay.formats import read_table, write_t4
from tuner.replay.recordings import workloads_of
from tuner.replay.table import write_csv
from tuner.system import shipped

TABLE = "BLOCK,KIND,time_ms,status\n32,rows,0.5,ok\n64,rows,1.25,ok\n64,tiles,,compile\n"


def rows_of(content, name="t.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(dict(m.params), m.status, m.time_ms) for m in read_table(Path(name))]


def test_a_replay_says_so_everywhere_and_names_the_flags_that_it_ignores():
    ran = cli("optimize", "--replay", write_table(bowl, A=range(8), B=range(6)), "--validate", "-i", "3")
    assert "replayed from table.csv" in ran.err and "cannot honour --validate, --iters" in ran.err
    assert "REPLAYED" in ran.out and "A=5 B=2" in ran.out and "unconfirmed" in ran.out
    for command in ("best", "trials", "studies", "explain"):
        assert "replayed" in cli(command).out.lower()
    assert cli("best", "--json").json["replayed"] and cli("trials", "--json").json[0]["replayed"]
    assert "replayed" in cli("trials", "--format=csv").out.splitlines()[0]


@pytest.mark.parametrize("format", ["csv", "t4"])
def test_what_trials_writes_is_replayed_with_the_same_results(format):
    spec = write_kernel("static_assert(A != 2); EACH(i) y[i] = (A == 3) + 2 * x[i];")
    measured = tuner.optimize(spec)
    (name := Path("record.json" if format == "t4" else "record.csv")).write_text(
        cli("trials", "--format", format).out
    )
    for kernel in (None, spec):
        replayed = tuner.optimize(kernel, replay=name)
        assert {m.params: (m.status, m.time_ms) for m in replayed.measurements} == {
            m.params: (m.status, m.time_ms) for m in measured.measurements
        }
    ran = cli("trials", "--format", format)
    assert ran.status == 2 and "choose it with --study" in ran.err


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace(",", ";").replace(".", ","),
        TABLE.replace(",", "\t"),
        TABLE.replace("time_ms,status", "Time_MS,STATUS").replace("ok", "OK"),
        "Sweep of Monday\n\n" + TABLE + ",,,\n",
        TABLE.replace("status", "status,Remarks").replace("0.5,ok", "0.5,ok,checked"),
        TABLE.replace("32,", "32.0,").replace("64,", "64.0,"),
        TABLE.replace(",,compile", ",N/A,compile_error"),
    ],
)
def test_a_table_as_people_save_it(text):
    assert rows_of(text) == rows_of(TABLE) == rows_of(gzip.compress(TABLE.encode()), "t.csv.gz")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("time_ms", "time", "t.csv:1: a table has a column a parameter"),
        ("0.5", "fast", "t.csv:2: time_ms must be a plain number"),
        ("1.25", '"1,250"', "t.csv:3: time_ms must be a plain number"),
        ("0.5", "-1", "t.csv:2: a configuration that is ok needs a time"),
        ("compile", "compiled", "t.csv:4: unknown status 'compiled'"),
        ("64,rows", "32,rows", "t.csv:3: line 2 has the same configuration"),
        ("tiles", "", "t.csv:4: KIND has no value"),
    ],
)
def test_a_wrong_table_is_refused_with_its_line(old, new, message):
    with pytest.raises(tuner.InputError, match=message):
        rows_of(TABLE.replace(old, new))


values = (
    st.integers(-(10**6), 10**6)
    | st.booleans()
    | st.sampled_from([0.5, "a b", "=cmd()", "'=x", 'x,"y"', "-z"])
)
measurements = st.builds(
    lambda a, b, status, time: Measurement(Configuration(A=a, B=b), status, time if status == "ok" else None),
    values,
    values,
    st.sampled_from([s for s in STATUSES if s != "crash"]),
    st.floats(1e-6, 1e6),
)


@given(st.lists(measurements, min_size=1, unique_by=lambda m: m.params))
def test_any_measurements_survive_csv_and_t4(written):
    expected = [(dict(m.params), m.status, m.time_ms) for m in written]
    text = write_csv(written, "AB", replayed=False)
    assert rows_of(text) == rows_of(json.dumps(write_t4(written, {})), "t.json") == expected
    assert ",=" not in text and "\n=" not in text


def test_a_kernel_tuner_cache_even_if_it_was_never_closed():
    entries = {
        "1": {"b": 1, "time": 2.5},
        "2": {"b": 2, "time": "CompilationFailedConfig"},
        "3": {"b": 3, "time": "InvalidConfig"},
        "4": {"b": 4, "time": "RuntimeFailedConfig"},
    }
    text = json.dumps({"tune_params_keys": ["b"], "cache": entries})
    expected = [({"b": 1}, "ok", 2.5), ({"b": 2}, "compile_error", None), ({"b": 4}, "launch_error", None)]
    assert rows_of(text, "c.json") == rows_of(text[:-2] + ",\n", "c.json") == expected


@pytest.mark.parametrize(
    "text", ["", "[]", "3", "{}", '{"cache": []}', '{"results": [{}]}', '{"results": []}']
)
def test_other_json_is_refused(text):
    with pytest.raises(tuner.InputError, match=r"^c\.json: "):
        rows_of(text, "c.json")


@pytest.mark.no_driver
@pytest.mark.parametrize("path", sorted(shipped.RECORDINGS.glob("*.json")), ids=lambda path: path.stem)
def test_a_shipped_recording_replays_whether_or_not_its_kernel_has_changed(path, monkeypatch):
    monkeypatch.setattr(shipped, "RECORDINGS", path.parent)
    about = json.loads(path.read_text())
    conf = "wide" if about["kernel"] == "matmul" and "workloads" in about else None
    result = tuner.optimize(about["kernel"], conf=conf, workloads=workloads_of(about)[-1], trials=3)
    assert result.replayed and result.best
    assert all(m.registers and m.occupancy for m in result.measurements if m.ok)


@pytest.mark.no_driver
class TestWithoutADriver:
    @pytest.mark.parametrize("sampler", ["auto", "grid", "tpe", "random", "gp"])
    def test_the_matmul_is_replayed_and_says_so(self, sampler):
        ran = cli("optimize", f"--sampler={sampler}", "--trials=20", "--json")
        assert ran.first["measured_now"] == 20 and ran.json["replayed"]
        assert "no NVIDIA driver" in ran.err.splitlines()[0] and "replayed" in ran.err.splitlines()[0]
        assert tuner.optimize(trials=20).study.user_attrs["replayed"]

    def test_the_recording_that_has_most_of_the_space_is_replayed(self):
        runs = [cli("optimize", *flags, "--trials=2", "--json").first for flags in ([], ["--conf=wide"])]
        assert [run["replayed_from"].split()[-1] for run in runs] == ["matmul_root", "matmul_wide"]
        assert [run["left_out"] for run in runs] == [
            0,
            cli("plan", "--conf=wide", "--json").json["configurations"] - 500,
        ]

    def test_an_earlier_builds_recording_serves_what_a_current_one_lacks(self, monkeypatch):
        folder = shutil.copytree(shipped.RECORDINGS, Path("recordings").resolve())
        monkeypatch.setattr(shipped, "RECORDINGS", folder)
        about = json.loads((folder / "matmul_root.json").read_text())
        (folder / "matmul_root.json").write_text(json.dumps(about | {"identity": {"spec": "older"}}))
        assert "matmul_root (of an earlier build)" in cli("optimize", "--trials=2").out

    def test_what_is_not_recorded_is_counted_and_left_out(self):
        Path("space.conf").write_text(SAMPLE_CONF + "load_latency 3\n")
        ran = cli("optimize", "--conf=space.conf", "--sampler=grid", "--json")
        assert (ran.first["counts"], ran.first["left_out"]) == ({"ok": 36}, 12)
        assert "12 of the 48 configurations are not recorded" in ran.err

    def test_many_workloads_are_announced_once(self):
        ran = cli("optimize", "histogram", "--trials=2", "--json")
        left_out = sum(result["left_out"] for result in ran.json["results"])
        assert len(ran.json["results"]) > 1 and ran.err.count("no NVIDIA driver") == 1
        assert ran.err.count("are not recorded") == 1 and f"note: {left_out:,} of the " in ran.err

    @pytest.mark.parametrize(
        "words", [["--device=0"], ["--shape=8x8x8"], ["--conf=new.conf"], ["stencil"], ["edited"]]
    )
    def test_anything_else_is_exit_3_with_the_fix(self, words):
        Path("new.conf").write_text("occupancy 7\n")
        with (Path(shutil.copytree(ROOT / "kernels/matmul", "edited")) / "matmul.cu").open("a") as source:
            source.write("// edited\n")
        ran = cli("optimize", *words)
        assert ran.status == 3 and "install NVIDIA driver" in ran.err
        assert not Path("studies").exists()

    @pytest.mark.parametrize("edit", ["a comment", "a new parameter"])
    def test_an_edited_built_in_kernel_is_replayed_as_an_earlier_build(self, edit, monkeypatch):
        assert "earlier build" not in cli("optimize", "histogram", "--shape=CHANNELS=1", "--trials=2").out
        folder = Path(shutil.copytree(ROOT / "kernels/histogram", "kernels/histogram"))
        monkeypatch.setattr(shipped, "ROOT", Path.cwd().resolve())
        with (folder / "histogram.cu").open("a") as source:
            source.write("// edited\n" if edit == "a comment" else "static_assert(NEW_KNOB);\n")
        if edit == "a new parameter":
            spec = yaml.safe_load((folder / "spec.yaml").read_text())
            spec["default"]["NEW_KNOB"] = 1
            (folder / "spec.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
            (folder / "space.conf").write_text((folder / "space.conf").read_text() + "new_knob 1 2\n")
        ran = cli("optimize", "histogram", "--shape=CHANNELS=1", "--trials=2")
        assert ran.status == 0 and "of an earlier build" in ran.err and "of an earlier build" in ran.out

    def test_doctor_names_what_is_missing_and_what_is_there(self):
        ran = cli("doctor")
        assert ran.status == 3 and "install NVIDIA driver" in ran.out and "tileiras 13" in ran.out


@pytest.mark.parametrize(
    ("version", "status", "message"),
    [
        (12040, 0, "supports CUDA 12.4"),
        (13000, 803, "reboot"),
        (13000, 100, "sees no GPU"),
        (None, 0, "be loaded"),
    ],
)
def test_a_broken_or_old_driver_is_exit_3_and_never_a_replay(tmp_path, version, status, message):
    code = f"int cuDriverGetVersion(int* v) {{ *v = {version}; return 0; }}"
    code += f"int cuInit(int f) {{ return {status}; }}"
    if version:
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-xc", "-", "-olibcuda.so.1"], input=code, text=True, check=True
        )
    else:
        Path("libcuda.so.1").write_text("damaged")
    ran = finish(start("optimize", LD_LIBRARY_PATH=str(tmp_path)))
    assert ran.status == 3 and message in ran.err and "replay" not in ran.err
