import shutil
import signal

import pytest
from support import DOUBLING, cli, finish, start, wait_for, write_kernel


def test_the_dashboard_shows_a_study_in_chromium_while_a_run_is_writing(tmp_path):
    if not (
        chromium := shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    ):
        pytest.skip("needs Chromium on the PATH")
    from playwright.sync_api import expect, sync_playwright

    held = (
        f'if (A == 3) while (!fopen("{tmp_path}/go", "r")) {{ timespec t{{0, 50000000}}; nanosleep(&t, 0); }}'
    )
    spec = write_kernel(f'static_assert(A != 2, "<b>two</b>"); {held} {DOUBLING}')
    run = start("optimize", spec, "--study=live", "--sampler=grid", "--jobs=1", "--timeout=200", "--json")
    server = None
    try:
        wait_for(lambda: run.poll() is not None or "compile_error" in cli("trials", "--json").out)
        assert run.poll() is None, finish(run)
        server = start("dashboard", "--port=0")
        address = server.stdout.readline().strip()
        assert address.startswith("http://127.0.0.1:")
        assert cli("dashboard", "--port", address.rstrip("/").rpartition(":")[2]).status == 2
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium)
            page = browser.new_page()
            # The page asks for web fonts; nothing but the dashboard itself may be reached.
            page.route(lambda url: not url.startswith(address), lambda route: route.abort())
            expect.set_options(timeout=60_000)
            page.goto(address)
            page.get_by_text("live").first.click()
            expect(page.get_by_text("time_ms").first).to_be_visible()
            page.goto(page.url.rstrip("/") + "/trials")
            expect(page.get_by_text("Trial 1").first).to_be_visible()
            (tmp_path / "go").touch()
            assert finish(run).first["counts"] == {"ok": 3, "compile_error": 1}
            page.reload()
            expect(page.get_by_text("Trial 3").first).to_be_visible()
        server.send_signal(signal.SIGINT)
        assert finish(server).status == 130
    finally:
        for process in filter(None, [run, server]):
            process.kill()


def test_the_dashboard_waits_for_a_run_that_starts_after_it():
    server = start("dashboard", "--port=0")
    try:
        assert "waiting for a run" in server.stderr.readline()
        assert cli("optimize", write_kernel(parameters={"A": [1]})).status == 0
        assert server.stdout.readline().startswith("http://127.0.0.1:")
    finally:
        server.kill()
        server.communicate()
