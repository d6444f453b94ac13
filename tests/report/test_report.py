import shutil
from pathlib import Path

import numpy as np
import pytest
from support import DATABASE, DOUBLING, bowl, cli, write_kernel, write_table

from tuner.report.importance import importance

MARKUP = "</script><b>x</b>&amp;"


def replay(name, time_of, **domains):
    cli("optimize", "--replay", write_table(time_of, **domains), "--sampler=grid", "--study", name)


@pytest.fixture
def open_report():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page, trouble = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda request: request.url.startswith("file:") or trouble.append(request.url))

        def opened():
            assert cli("report").status == 0
            page.goto(Path("report.html").resolve().as_uri())
            page.wait_for_selector("body[data-drawn]")
            return page

        yield opened
        assert not trouble


def plotted(page, chart, key):
    return page.evaluate(f"document.querySelector('#{chart} .chart').data[0].{key}")


def test_the_selectors_choose_the_study_and_the_heat_map(open_report):
    replay("broken", lambda x: None, x=[1, 2])
    replay("lone", lambda x: x, x=[1])
    replay("other", lambda a, b, c: 1 + a, a=[4, 5], b=[2, 3], c=["true", "false"])
    replay("bowl", lambda a, b, c: bowl(a, b) * (1 + (c == "true")), a=[4, 5], b=[2, 3], c=["true", "false"])
    page = open_report()
    assert "a=5 b=2 c=false" in page.inner_text("#verdict") and "REPLAYED" in page.inner_text("#verdict")
    assert page.locator("#importance .ytick").first.text_content() == "c"
    page.select_option("#heat-x", "a")
    page.select_option("#heat-y", "c")
    assert plotted(page, "heat", "text") == [["1.1", "1"], ["2.2", "2"]]
    assert ["1.00×", "1.20×"] in plotted(page, "across", "text")
    page.select_option("#study", "lone")
    assert plotted(page, "heat", "text") == [["1"]]
    page.select_option("#study", "broken")
    assert "No winner" in page.inner_text("#verdict") and plotted(page, "failures", "x") == [2]
    assert page.locator("#heat .chart").is_hidden()


def test_many_values_share_cells_and_a_missing_parameter_is_left_out(open_report):
    for name in ("one", "two"):
        replay(name, lambda a, b: 1 + a + (b == 7), a=range(150), b=["-", 7])
    page = open_report()
    page.select_option("#heat-x", "a")
    page.select_option("#heat-y", "b")
    lowest = [min(row) for row in plotted(page, "heat", "z")]
    assert len(plotted(page, "heat", "z")[0]) <= 60 and np.exp(lowest) == pytest.approx([2, 1])
    assert "0" in page.locator("#across .ytick").all_text_contents()
    assert plotted(page, "importance", "y").count("b") == 0


def test_users_text_stays_text(open_report):
    replay("values", lambda v: len(v), v=[MARKUP, "plain"])
    spec = write_kernel(f'static_assert(A != 2, "{MARKUP}"); {DOUBLING}', reference=None, flops="N",
                        bytes="8 * N", parameters={"A": [1, 2]}, default={"A": 1})  # fmt: skip
    cli("optimize", spec, "--study", MARKUP)
    page = open_report()
    assert MARKUP in page.inner_text("#verdict") and "There is no reference" in page.inner_text("#verdict")
    assert MARKUP in page.inner_text("#failures table") and page.input_value("#study") == MARKUP
    assert "are not known" in page.inner_text("#roofline")
    page.select_option("#study", "values")
    assert page.locator("#heat .xtick text").all_text_contents() == [MARKUP, "plain"]


@pytest.mark.no_driver
def test_the_recording_lies_under_the_h200s_roof(open_report):
    cli("optimize", "--sampler=grid")
    assert "of the FP16 tensor roof" in (page := open_report()).inner_text("#roofline")
    assert plotted(page, "roofline", "y[2]") == 67


def test_a_parameter_gets_no_credit_for_its_company():
    random = np.random.default_rng(0)
    cause = random.integers(0, 4, 500)
    company = np.where(random.random(500) < 0.7, cause, random.integers(0, 4, 500))
    shares = importance({"company": company, "cause": cause}, np.exp(cause))
    assert shares["cause"] > 0.9 and shares["company"] < 0.05


@pytest.mark.parametrize("output", [DATABASE, ".", "table.csv/report.html"])
def test_a_bad_output_is_refused(output):
    replay("lone", lambda x: x, x=[1])
    ran = cli("report", "-o", output)
    assert ran.status == 2 and f"-o {output}" in ran.err and cli("best").status == 0
