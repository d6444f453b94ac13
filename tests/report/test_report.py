"""The page in a real browser."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from made_up_energy import DRAWING
from support import DATABASE, DOUBLING, bowl, cli, restore, write_kernel, write_table

import tuner

MARKUP = "</script></template><b>x</b>&amp;#'"
PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}


def replay(name, time_of, **domains):
    cli("optimize", "--replay", write_table(time_of, **domains), "--sampler=grid", "--study", name)


def plotted(page, chart, key):
    return page.evaluate(f"document.querySelector('#{chart} .chart').data[0].{key}")


def wait_for_view(page, label):
    page.wait_for_function("label => document.body.dataset.drawn === label", arg=label)


def choose(page, label):
    page.select_option("#study", label=label)
    wait_for_view(page, label)


def column(page, name):
    heads = [head.removesuffix("\n").split("\n")[0] for head in page.locator("#trials th").all_inner_texts()]
    return page.locator(f"#trials tr:not(.detail) td:nth-child({heads.index(name) + 1})").all_inner_texts()


def test_the_selectors_choose_the_study_and_the_heat_map(open_report):
    replay("broken", lambda x: None, x=[1, 2])
    replay("lone", lambda y: y, y=[1])
    replay("many", lambda a, b: 1 + a + (b == 7), a=range(150), b=["-", 7])
    replay("bowl", lambda a, b, c: bowl(a, b) * (1 + (c == "true")), a=[4, 5], b=[2, 3], c=["true", "false"])
    page = open_report()
    assert "a=5 b=2 c=false" in page.inner_text("#verdict") and "REPLAYED" in page.inner_text("#verdict")
    assert "no other study with these parameters" in page.inner_text("#verdict")
    assert page.locator("#importance dt").first.inner_text() == page.input_value("#heat-x") == "c"
    page.select_option("#heat-x", "a")
    page.select_option("#heat-y", "c")
    assert plotted(page, "heat", "text") == [["1.1", "1"], ["2.2", "2"]]
    choose(page, "lone")
    assert plotted(page, "heat", "text") == [["1"]]
    choose(page, "broken")
    assert "No winner" in page.inner_text("#verdict") and "2 × compile_error" in page.inner_text("#failures")
    assert page.locator("#heat .chart").is_hidden() and column(page, "status") == ["compile_error"] * 2

    choose(page, "many")  # Its values share cells, and a parameter that only exists or not has no importance.
    page.select_option("#heat-y", "b")
    lowest = [min(row) for row in plotted(page, "heat", "z")]
    assert len(plotted(page, "heat", "z")[0]) <= 60 and np.exp(lowest) == pytest.approx([2, 1])
    assert "b" not in page.locator("#importance dt").all_inner_texts()


def test_the_table_sorts_and_filters_every_trial_and_the_address_keeps_that(open_report):
    details = ["registers", "spill_bytes", "block_shared_bytes", "occupancy", "max_error"]
    rows = [
        f"{n},{n % 3},{n / 1000},ok,{200 - n},{n % 2 * 8},{n * 512},{n / 200},{n}e-6" for n in range(1, 131)
    ]
    lines = [",measured_".join(["n,OCCUPANCY,time_ms,status", *details]), *rows[::-1], "0,0,,crash,,,,,"]
    Path("table.csv").write_text("\n".join(lines))
    cli("optimize", "--replay=table.csv", "--sampler=grid")
    page = open_report()
    assert column(page, "n") == [str(n) for n in range(1, 11)]
    names = ("time", "gain", "registers", "spills", "shared", "occupancy", "error")
    assert " ".join(column(page, name)[0] for name in names) == "1.000 65.50× 199 8 0.5 0.5 1.0e-6"
    assert cli("explain", column(page, "trial")[4], "--json").json["params"]["n"] == 5

    for text, expected in {
        "n=9,100": [9, 100],
        "N = 9,100, 7": [7, 9, 100],
        "time>=128us spills=0": [128, 130],
        "occupancy>63% OCCUPANCY!=1": [128, 129],
        "gain>30x": [1, 2],
        "error<=2e-6 n>": [1, 2],
        "CRASH": [0],
        "time<3 µs": [1, 2],
        "time <= 0.002 ms": [1, 2],
        "shared<=1 KiB": [1, 2],
        "shared<1000 bytes": [1],
        "n<9,OCCUPANCY=1": [1, 4, 7],
        "n=1,2,4, OCCUPANCY=1": [1, 4],
        "n<9 AND time>6": [7, 8],
        "winner": [1],
        "n=1,2, winner": [1],
        "time<20 µs, winner": [1],
        "n<2 status!=timeout": [1, 0],
    }.items():
        page.fill("#trials input", text)
        assert column(page, "n") == [str(n) for n in expected], text
    for text, message in {
        "regs<5": "no column 'regs'",
        "time<1 KiB": "a number in µs",
        "n=1 or n=2": "A=1,2",
        "time<1.2 msec": "the word 'msec'",
        "n=>2": "the n '>2'",
        "n=1&&OCCUPANCY=1": "Join terms by spaces",
        "n=1..3": "the n '1..3'",
    }.items():
        page.fill("#trials input", text)
        assert message in page.inner_text("#trials .count")

    page.fill("#trials input", "")
    page.click("#trials th >> text=registers")
    assert column(page, "registers")[:2] == ["70", "71"]
    page.click("#trials th >> text=registers")
    page.click("#trials .more")
    page.click("#trials .more")
    assert column(page, "registers") == [*map(str, range(199, 69, -1)), "\N{EN DASH}"]
    page.click("#trials tbody tr:nth-child(2) td:last-child button")
    page.reload()
    assert page.input_value("#trials input") == "OCCUPANCY=2" and column(page, "n")[:3] == ["2", "5", "8"]


def test_each_study_has_a_link_and_a_command_that_runs_its_trial(open_report, tmp_path, monkeypatch):
    (folder := tmp_path / "my kernels").mkdir()
    monkeypatch.chdir(folder)
    write_kernel(f"static_assert(A != 3); spin_us(100 + 200 * (A - n) * (A - n)); {DOUBLING}")
    Path("few.conf").write_text("A 1 2 3\n")
    monkeypatch.chdir(tmp_path)
    cli("optimize", folder, "--conf", folder / "few.conf", "--shape=1", "--shape=2", "--study=mine")
    page = open_report(permissions=["clipboard-read", "clipboard-write"])
    assert str(tmp_path) not in Path("report.html").read_text()
    assert "twice: 2 workloads" in page.inner_text("#overview h1") and page.locator("#verdict").is_hidden()

    page.click(".winners >> text=N=1")
    wait_for_view(page, "mine-1")
    page.reload()
    verdict = page.inner_text("#verdict")
    assert "twice N=1" in verdict and "few.conf" in verdict and "The search timed it at" in verdict
    page.click("#trials tr.failed .copy")
    page.wait_for_selector("#trials >> text=copied")
    program, *words = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    ran = cli(*words, "--json").json
    assert (program, ran["workload"], ran["params"]) == ("tuner", {"N": 1}, {"A": 3})

    choose(page, "mine-2")
    for step, view in [
        (page.go_back, "mine-1"),
        (page.go_back, "twice: 2 workloads"),
        (page.go_forward, "mine-1"),
    ]:
        step()
        wait_for_view(page, view)
    page.goto(page.url.replace("mine-1", "gone"))
    wait_for_view(page, "twice: 2 workloads")
    assert "does not have 'gone'" in page.inner_text("#notice")


def test_a_study_by_energy_opens_on_its_objective_with_a_chart_of_the_trade(open_report):
    rows = ["1,1,ok,0.6", "2,1.5,ok,0.3", "3,4,ok,0.2", "4,9,ok,", "5,,crash,"]
    Path("table.csv").write_text("\n".join(["a,time_ms,status,energy_j", *rows]))
    for objective in ("time", "edp", "energy"):
        cli(
            "optimize", "--replay=table.csv", "--sampler=grid", "--objective", objective, "--study", objective
        )
    page = open_report()
    assert column(page, "energy")[:3] == ["200", "300", "600"] and column(page, "power")[0] == "50"
    assert page.evaluate("document.querySelector('#energy .chart').data.slice(1).map(t => t.x)") == [[1], [4]]
    choose(page, "edp")
    assert column(page, "edp")[:3] == ["450", "600", "800"] and "winner" in column(page, "trial")[0]
    choose(page, "time")
    assert page.locator("#energy").is_hidden() and "energy" not in page.inner_text("#trials")


def test_users_text_stays_text(open_report):
    for name, factor in [("values", 1), (f"{MARKUP} too", 2)]:
        replay(name, lambda v, factor=factor: factor * len(v), v=[MARKUP, "plain"])
    spec = write_kernel(f'static_assert(A != 2, "{MARKUP[:-1]}"); {DOUBLING}', reference=None, flops="N",
                        bytes="8 * N", parameters={"A": [1, 2]}, default={"A": 1})  # fmt: skip
    cli("optimize", spec, "--study", MARKUP)
    page = open_report()
    assert MARKUP in page.inner_text("#verdict") and "there is no reference" in page.inner_text("#verdict")
    assert MARKUP[:-1] in page.inner_text("#failures") and MARKUP[:-1] in page.inner_text("#trials")
    page.fill("#trials input", '"static assertion"')
    assert column(page, "A") == ["2"]
    page.fill("#trials input", "default")
    assert column(page, "A") == ["1"]
    assert "are not known" in page.inner_text("#roofline")
    choose(page, "tables of v: 2 studies")
    page.click(".winners tr:last-child a")
    wait_for_view(page, f"{MARKUP} too")
    assert column(page, "v") == ["plain", MARKUP]
    assert page.locator("#heat .xtick text").first.text_content().startswith("</script></")
    page.click("#trials tbody tr:last-child .value")
    assert column(page, "v") == [MARKUP]


@pytest.mark.no_driver
def test_nothing_is_cut_off_on_a_dark_phone(open_report):
    cli("optimize", "--sampler=grid", "--trials=60")
    page = open_report(color_scheme="dark", **PHONE)
    assert (
        "of the FP16 tensor roof" in page.inner_text("#roofline") and plotted(page, "roofline", "y[2]") == 67
    )
    assert "autotuner_search_space.conf" in page.inner_text("#verdict")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    cut_or_dark = """labels => labels.filter(label => {
        const it = label.getBoundingClientRect(), chart = label.closest('.chart').getBoundingClientRect();
        const outside = Math.max(chart.left - it.left, it.right - chart.right, it.bottom - chart.bottom) > 1;
        return it.width && (outside || parseInt(label.style.fill.slice(4)) < 128);
    }).map(label => label.textContent)"""
    assert page.locator(".chart text:not(.heatmap-label text)").evaluate_all(cut_or_dark) == []

    (dot := page.locator("#convergence .point").last).scroll_into_view_if_needed()
    dot.tap(force=True)
    box = page.wait_for_selector("#tooltip").bounding_box()
    assert "TILE_BLOCK_M=" in page.inner_text("#tooltip")
    assert 0 <= box["x"] <= 360 - box["width"] and 0 <= box["y"] <= 700 - box["height"]


@pytest.mark.parametrize("output", [DATABASE, "table.csv", ".", "table.csv/report.html"])
def test_a_bad_output_is_refused(output):
    replay("lone", lambda x: x, x=[1])
    ran = cli("report", "-o", output)
    assert ran.status == 2 and f"-o {output}" in ran.err and cli("best").status == 0


def test_a_report_that_cannot_be_written_leaves_the_old_one(monkeypatch):
    replay("lone", lambda x: x, x=[1])
    assert cli("report").status == cli("report").status == 0
    before = Path("report.html").read_bytes()

    def half(path, data):
        path.write_text("<!doctype")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", half)
    assert "No space" in cli("report").err and Path("report.html").read_bytes() == before


def test_what_a_program_prints_is_left_out_unless_it_is_asked_for():
    Path("job.sh").write_text('[ $2 = $1 ] && { echo "error: token $1-$((6 * 7))" >&2; exit 1; }\nexit 0\n')
    Path("spec.yaml").write_text(
        "parameters: {FAILS: [never, build, run]}\n"
        "command:\n"
        "  build: [sh, job.sh, build, '{FAILS}', '{build_dir}']\n"
        "  run: [sh, job.sh, run, '{FAILS}', '{build_dir}']\n"
    )
    assert cli("optimize", "spec.yaml", "--iters=1", "--json").first["counts"]["ok"] == 1
    for flags, is_there in [((), False), (("--logs",), True)]:
        assert cli("report", *flags).status == 0
        page = Path("report.html").read_text()
        assert ("build-42" in page, "run-42" in page) == (is_there, is_there)


def test_a_study_with_no_default_says_by_how_much_its_winner_beats_the_median(open_report):
    replay("three", lambda x: x, x=[1, 3, 8])
    assert "3.00× the speed of the median trial" in open_report().inner_text("#verdict")


def test_the_messages_of_exceptions_are_left_out_and_a_private_report_stays_private():
    def layer(x, A):
        if A == 2:
            raise RuntimeError(f"token {6 * 7}42")
        return x * (2 if A == 1 else 3)

    def check(result, A):
        assert A == 1, f"token {6 * 7}43"

    tuner.optimize(layer, parameters={"A": [1, 2, 3]}, inputs={"x": np.ones(4)}, check=check, device="cpu")
    report = Path("report.html")
    for flags, count in [((), 0), (("--logs",), 2)]:
        assert cli("report", *flags).status == 0
        assert len(set(re.findall(r"token 424\d", report.read_text()))) == count
        assert "RuntimeError at " in report.read_text()
        assert not count or report.stat().st_mode & 0o777 == 0o600
        report.chmod(0o600)


def test_a_phone_shows_each_winner_of_a_measured_study_by_energy(open_report, monkeypatch):
    monkeypatch.setattr("tuner.measure.measurer.WORKER", "made_up_energy:MeasuringWorker")
    spec = write_kernel(f"if (A == 2) return; {DOUBLING} {DRAWING}", default={"A": 1})
    tuner.optimize(spec, workloads={"N": [1000, 2000]}, objective="energy", baseline=lambda x: 2 * x)
    page = open_report(**PHONE)
    assert "the energy of the default, on average" in page.inner_text("#overview .tiles")
    assert "vs default" in page.inner_html(".winners") and page.locator(".winners th").count() >= 7
    boxes = [cell.bounding_box() for cell in page.locator(".winners td").all()]
    assert boxes and all(box["x"] + box["width"] <= 360 for box in boxes)
    page.click(".winners a >> nth=0")
    page.wait_for_selector("#trials tr.winner")
    page.fill("#trials input", '"not written"')
    assert column(page, "A") == ["2"]
    page.evaluate("document.querySelector('#trials .scrolls').scrollLeft = 1000")
    for name in ("trial", "time"):
        assert page.locator(f"#trials td.{name}").first.bounding_box()["x"] >= 0


def test_studies_that_a_gpu_measured_show_their_failures(open_report):
    restore("gpu_study_format_1/study.sql", DATABASE)
    page = open_report(**PHONE)
    assert "H200" in page.inner_text("#overview h1") and "REPLAYED" not in page.inner_text("#overview")
    page.click(".winners a >> nth=0")
    page.wait_for_selector("#trials tr.winner")
    assert "(confirmed)" in page.inner_text("#verdict") and "wrong_result" in page.inner_text("#failures")


@pytest.mark.parametrize("device", [{}, PHONE])
def test_a_gpus_studies_by_time_and_by_energy_show_their_baseline_and_failures(open_report, device):
    restore("gpu_study_with_baseline.sql", DATABASE)
    page = open_report(**device)
    choose(page, "copy by time: 2 workloads")
    assert "0.98×\nthe speed of cuMemcpy, on average" in page.inner_text("#overview .tiles")
    choose(page, "copy-100000-H100-80GB-HBM3-faa4ca09")
    assert "0.90× the speed of cuMemcpy (1.18 µs)" in page.inner_text("#verdict")
    failures = page.inner_text("#failures")
    assert "2 × wrong_result" in failures and "too few threads for so many items" in failures
    choose(page, "copy-20000000-H100-80GB-HBM3-e696c209")
    verdict = page.inner_text("#verdict")
    assert "BLOCK=256 ITEMS=8" in verdict and "7.9% less than cuMemcpy (32.66 mJ)" in verdict
    assert page.locator("#energy").is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
