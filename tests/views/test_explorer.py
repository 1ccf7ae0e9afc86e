import http.client
import socket
from urllib.parse import urlsplit

import pandas as pd
import pytest
from playwright.sync_api import expect

import mnarimpute as mi
from mnarimpute.cli import main
from mnarimpute.views.explorer import serving
from mnarimpute.views.explorer.state import REACH, ExplorerState, scenario_at
from tests.views.conftest import DOLLARS, SCRIPT

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def survey_file(hostile_survey, tmp_path_factory):
    path = tmp_path_factory.mktemp("explorer") / "survey.csv"
    hostile_survey.to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def address(survey_file, quick_fit):
    with serving(quick_fit(mi.read_table(survey_file)), m=6) as address:
        yield address


@pytest.fixture
def explorer(page, address):
    page.goto(address)
    page.wait_for_selector("#contours svg")
    return page


def shown(page):
    parts = ("value", "lower", "upper")
    return [float(page.get_attribute("#estimate", f"data-{part}")) for part in parts]


def move(page, name, position, words):
    page.locator(".slider:visible", has_text=name).first.locator("input").fill(str(position))
    expect(page.locator("#summary")).to_contain_text(words)
    return shown(page)


def download(page, name, folder):
    with page.expect_download() as started:
        page.click(f"#{name}")
    started.value.save_as(path := folder / started.value.suggested_filename)
    return path


def test_sliders_move_the_estimate_and_the_study_repeats_it(explorer, survey_file, tmp_path):
    seen = {"MAR": shown(explorer)}
    picture = explorer.inner_html("#distribution")
    seen["lower"] = move(explorer, "Scale", -4, "20% lower")
    assert seen["lower"][0] < seen["MAR"][0]
    explorer.fill("#name", "lower")
    explorer.click("#keep-it")
    expect(explorer.locator("#kept_list")).to_contain_text("20% lower")
    assert explorer.inner_html("#distribution") != picture
    explorer.click("#reset")
    expect(explorer.locator("#words")).to_contain_text("Move a slider")
    assert shown(explorer) == seen["MAR"]

    reweighted = move(explorer, "Rank 1", 8, "rank 1 × 4")
    tilted = move(explorer, "Tilt", 4, "by 1.2")
    seen["On the sliders"] = move(explorer, "Shift", 3, "higher")
    assert seen["MAR"][0] < reweighted[0] < tilted[0] < seen["On the sliders"][0]

    study, out = download(explorer, "study", tmp_path), tmp_path / "out"
    assert main(["run", str(survey_file), "--study", str(study), "--out", str(out)]) == 0
    estimates = pd.read_csv(out / "estimates.csv", index_col=["scenario", "term"])
    for name, numbers in seen.items():
        again = estimates.loc[(name, f"mean({DOLLARS})"), ["estimate", "lower", "upper"]]
        assert again.tolist() == pytest.approx(numbers, rel=1e-12)

    completed = pd.read_csv(download(explorer, "completed", tmp_path))
    mean = completed.loc[completed[".imp"] > 0, DOLLARS].mean()
    assert mean == pytest.approx(seen["On the sliders"][0])
    assert "On the sliders" in download(explorer, "report", tmp_path).read_text(encoding="utf-8")


def test_names_are_text_and_nothing_is_fetched_from_elsewhere(page, address):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    expect(page.locator("h1")).to_have_text(f"The mean of {DOLLARS}")
    page.select_option("#term", label=f"proportion(kind={SCRIPT})")
    expect(page.locator("h1")).to_have_text(f"The share with kind={SCRIPT}")
    move(page, "Tilt", 5, "odds of nonresponse by 2")
    page.fill("#name", SCRIPT)
    page.click("#keep-it")
    expect(page.locator("#kept_list td").first).to_have_text(SCRIPT)
    expect(page.locator("#forest")).to_contain_text(SCRIPT)
    for name in (SCRIPT, DOLLARS):
        expect(page.locator("#distribution")).to_contain_text(name)
    assert page.evaluate("window.hit") is None
    assert page.locator("head > title").count() == 1
    assert all(url.startswith(address) for url in requests)
    page.click("[data-drop]")
    expect(page.locator("#kept_list")).to_be_empty()


def test_the_page_recovers_from_a_scenario_out_of_reach(explorer):
    shift = explorer.locator(".slider:visible", has_text="Shift").locator("input")
    explorer.locator(".slider:visible", has_text="Scale").locator("input").fill("-10")
    explorer.evaluate("Shiny.setInputValue('whom', 'item')")  # there are no such rows
    expect(explorer.locator("#problem")).to_contain_text("touches no cell")
    expect(explorer.locator("#keep-it")).to_be_disabled()
    shift.fill("1")
    shift.fill("2")
    explorer.click("#reset")
    expect(explorer.locator("#words")).to_contain_text("Move a slider")


def test_only_positions_are_taken_from_the_browser(hostile):
    sliders = ExplorerState(hostile, {}, None, 2, 1).sliders
    still = [0] * len(sliders)
    assert scenario_at(sliders, still, "all") == []
    for wrong in ("__import__('os')", 0.5, True, None, REACH + 1, [1]):
        for positions, whom in ([wrong, *still[1:]], "all"), (still, wrong), (wrong, "all"):
            with pytest.raises(mi.MnarImputeError, match="Reload"):
                scenario_at(sliders, positions, whom)


def test_it_answers_only_its_own_page_on_loopback(address):
    place = urlsplit(address)
    assert place.hostname == "127.0.0.1"

    def status(path, **headers):
        connection = http.client.HTTPConnection(place.netloc, timeout=30)
        try:
            connection.request("GET", path, headers=headers)
            return connection.getresponse().status
        finally:
            connection.close()

    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    upgrade["Sec-WebSocket-Key"] = "A" * 22 + "=="
    assert status("/") == 200
    assert status("/", Host="elsewhere.example") == 403
    assert status("/websocket/", Origin=address.rstrip("/"), **upgrade) == 101
    assert status("/websocket/", Origin="http://elsewhere.example", **upgrade) == 403


def test_a_taken_port_is_explained(hostile):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(mi.SettingError, match=f"port {port}"), serving(hostile, m=2, port=port):
            pass
