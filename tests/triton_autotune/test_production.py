"""The drop-in where nothing may be tuned, or only for so long."""

import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import triton
from drop_in_kernels import RIGHT, add, blocks, torch
from support import cli

import tuner
from tuner.triton_autotune import choice


@pytest.fixture
def call(gpu, outcomes):
    """Each call is a new program's first."""

    def run(n, sizes=(128, 512), most=None, **options):
        def prune(configs, named, **_):
            return [c for c in configs if c.kwargs["BLOCK"] <= (most or named["n"])]

        configs = [triton.Config({"BLOCK": size, "FAULT": RIGHT}) for size in (*sizes, 64)]
        tuned = tuner.autotune(configs, ["n"], {"early_config_prune": prune}, **options)(add)
        x, out = gpu.random(n), gpu.random(n)
        tuned[blocks](x, x, out, n, 1)
        assert torch.equal(out, 2 * x)
        return outcomes[-1]

    return run


def exported(monkeypatch):
    """The file has BLOCK=128 for n=200, and BLOCK=512 for n=4000, whatever has won."""
    assert (
        cli("export", "--format=winners", "--storage", os.environ["TUNER_STORAGE"], "-o", "w.json").status
        == 0
    )
    document = json.loads(Path("w.json").read_text())
    for entry in document["kernels"][0]["winners"]:
        entry["config"]["BLOCK"] = 128 if entry["key"]["n"] == 200 else 512
    Path("w.json").write_text("\ufeff" + json.dumps(document, indent=1), newline="\r\n")
    monkeypatch.setenv("TUNER_WINNERS", str(Path("w.json").resolve()))
    monkeypatch.setenv("TUNER_STORAGE", str(Path("other/tuner.db").resolve()))


def chosen(outcome):
    return outcome.winner and outcome.winner.params["BLOCK"], outcome.remark


def test_a_file_of_winners_needs_no_database_and_serves_the_nearest_key(call, monkeypatch, caplog):
    call(200)
    call(4000)
    exported(monkeypatch)
    assert chosen(call(200)) == (128, "from the file") and chosen(call(4000)) == (512, "from the file")

    monkeypatch.setenv("TUNER_STORED_ONLY", "1")
    assert chosen(call(600)) == (128, "the winner of n=200")
    assert chosen(call(1500)) == (512, "the winner of n=4000")
    assert chosen(call(1500, most=256)) == (128, "the winner of n=200")
    assert not caplog.messages and not Path("other").exists()
    assert "runs its first configuration" in call(1500, sizes=[32]).remark

    assert chosen(call(200, sizes=(128, 32))) == (128, "from the file, outdated")
    assert "used all the same: its configurations" in caplog.messages[-1]
    monkeypatch.setattr(triton, "__version__", "3.9.99")
    assert chosen(call(4000))[0] is None
    assert "add (n=4000 dtypes=float32*3) is outdated, and not used: it was tuned with Triton" in caplog.text

    monkeypatch.setenv("TUNER_STRICT", "1")
    with pytest.raises(tuner.TunerError, match=r"add \(n=600 .*no winner is stored"):
        call(600)


def test_an_outdated_entry_is_named_and_tuned_again(call, monkeypatch, caplog):
    call(200)
    exported(monkeypatch)
    assert chosen(call(200, rtol=1e-3))[1] == "" and "reference, check or tolerance was edited" in caplog.text


def test_retuning_happens_once_in_a_job(call, monkeypatch):
    call(200)
    monkeypatch.setenv("TUNER_STARTED", "")
    monkeypatch.delenv("TUNER_STARTED")
    monkeypatch.setenv("TUNER_RETUNE", "1")
    monkeypatch.setattr("tuner.triton_autotune.api.take_over", lambda: None)
    tuner.install()
    assert [call(200).remark, call(200).remark] == ["", "stored"]


def test_a_time_limit_ends_the_tuning_and_a_run_without_one_completes_it(call, monkeypatch):
    monkeypatch.setattr(choice._TUNING, "spent_s", 0.0)
    monkeypatch.setenv("TUNER_TIME", "0.001s")
    assert len(call(1000).measurements) == 1
    assert call(2000).remark == "the winner of n=1000" and call(1000).remark == "stored"
    monkeypatch.delenv("TUNER_TIME")
    assert len(call(1000).measurements) == 3


def test_an_export_keeps_the_files_entries_and_marks_a_search_that_was_cut_short(call, monkeypatch):
    call(200)
    exported(monkeypatch)
    monkeypatch.setattr(choice._TUNING, "spent_s", 0.0)
    monkeypatch.setenv("TUNER_TIME", "0.001s")
    call(1000)
    exported(monkeypatch)
    monkeypatch.setenv("TUNER_WINNERS", str(Path("w.json").rename("read anew.json").resolve()))
    assert call(200).remark == call(1000).remark == "from the file"
    monkeypatch.delenv("TUNER_TIME")
    assert call(200).remark == "from the file" and len(call(1000).measurements) == 3


def test_only_a_terminal_shows_progress(call, monkeypatch, capfd):
    call(200)
    assert capfd.readouterr().err == ""
    screen, terminal = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    with os.fdopen(terminal, "w") as stderr, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stderr)
        call(300)
        assert "tuner: add (n=300" in os.read(screen, 1 << 16).decode()
    os.close(screen)


WAITING = """
import ctypes, multiprocessing, signal, sys, time
child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[60])
child.start()
time.sleep(0.1)
child.terminate()
child.join()
if sys.argv[1] == "own handler":
    earlier = signal.getsignal(signal.SIGTERM)
    signal.signal(signal.SIGTERM, lambda *given: (earlier(*given), sys.exit(5)))
if sys.argv[1] == "stuck in C":
    ctypes.CDLL(None).system(b"echo %d; exec sleep 20 >/dev/null 2>&1" % child.exitcode)
    open("returned", "w").close()
print(child.exitcode, flush=True)
time.sleep(20)
"""


@pytest.mark.parametrize(("how", "status"), [("asleep", -15), ("stuck in C", -15), ("own handler", 5)])
def test_the_table_appears_once_after_sigterm(how, status):
    Path("job.py").write_text(WAITING)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    job = subprocess.Popen([sys.executable, "-m", "tuner", "script", "job.py", how], **pipes)
    assert job.stdout.readline() == "-15\n"
    job.send_signal(signal.SIGTERM)
    assert job.communicate()[1] == "tuner: no kernel with several configurations was called\n"
    assert job.returncode == status and not Path("returned").exists()
