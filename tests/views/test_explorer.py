import http.client
import re
import socket
import threading
import tomllib
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import mnarimpute as mi
from mnarimpute.cli import main
from mnarimpute.notices import notice
from mnarimpute.views.explorer import serving
from mnarimpute.views.explorer.app import on_loopback
from mnarimpute.views.explorer.controls import Settings, scenario_at, settings_for
from mnarimpute.views.explorer.kept import MOST_KEPT
from mnarimpute.views.explorer.state import ExplorerState
from tests.views.conftest import DOLLARS, SCRIPT, SMALLEST_TEXT, SPILT

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def survey_file(hostile_survey, tmp_path_factory):
    path = tmp_path_factory.mktemp("explorer") / "survey.csv"
    hostile_survey.to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def fit(survey_file, quick_fit):
    return quick_fit(mi.read_table(survey_file))


@pytest.fixture
def state(fit):
    return ExplorerState(fit, {}, None, 6, None)


@pytest.fixture
def address(state):
    with on_loopback(state, 0) as address:
        yield address


@pytest.fixture
def explorer(page, address):
    page.goto(address)
    return settled(page)


def settled(page):
    page.wait_for_selector("body:not(.stale) [data-turn]")
    return page


def shown(page):
    parts = ("value", "lower", "upper")
    return [float(settled(page).get_attribute("#value", f"data-{part}")) for part in parts]


def control(page, name, kind="number"):
    return page.locator(".slider:visible", has_text=name).first.locator(f"[type={kind}]")


def move(page, name, value, words):
    control(page, name).fill(str(value))
    expect(page.locator("#words")).to_contain_text(words)
    return shown(page)


def download(page, name, folder):
    with page.expect_download() as started:
        page.click(f"#{name}")
    started.value.save_as(path := folder / started.value.suggested_filename)
    return path


def kept_names(page):
    return page.locator("#kept_list input")


def settings(state, label, value, group="0"):
    (place,) = (k for k, c in enumerate(state.controls) if (c.label, c.group) == (label, group))
    return {"values": {str(place): value}, "whom": "all"}


@contextmanager
def held_up(state, method, monkeypatch):
    """The server waits in this method until the block ends. Yields whether it has got there."""
    entered, released, original = threading.Event(), threading.Event(), getattr(state, method)

    def waiting(*arguments):
        entered.set()
        released.wait(30)
        return original(*arguments)

    monkeypatch.setattr(state, method, waiting)
    try:
        yield entered
    finally:
        released.set()


def test_sliders_move_the_estimate_and_the_study_repeats_it(explorer, survey_file, tmp_path):
    seen = {"MAR": shown(explorer)}
    picture = explorer.inner_html("#pictures")
    control(explorer, "Scale", "range").fill("6")
    expect(control(explorer, "Scale")).to_have_value("-20")
    seen["lower"] = shown(explorer)
    assert seen["lower"][0] < seen["MAR"][0]
    explorer.fill("#name", "lower")
    explorer.click("#keep-it")
    expect(explorer.locator("#kept_list")).to_contain_text("20% lower")
    assert explorer.inner_html("#pictures") != picture
    for panel in explorer.locator("#pictures svg").all():
        expect(panel).to_contain_text(re.compile("MAR.*On the sliders", re.DOTALL))
    explorer.click("#reset")
    assert shown(explorer) == seen["MAR"]

    reweighted = move(explorer, "Rank 1", 4, "Rank 1 goes from")
    expect(explorer.locator("#members")).to_contain_text(f"Typical {DOLLARS}")
    tilted = move(explorer, "Tilt", 1.23, "by 1.23")
    seen["On the sliders"] = move(explorer, "Shift", 137.5, "137.5 higher")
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


def test_a_busy_server_mixes_up_neither_files_nor_estimates(explorer, state, tmp_path, monkeypatch):
    with explorer.expect_download() as started, held_up(state, "impute", monkeypatch) as entered:
        control(explorer, "Scale").fill("10")
        assert entered.wait(20)
        control(explorer, "Shift").fill("7")
        explorer.click("#study")
    (parts,) = tomllib.loads(started.value.path().read_text("utf-8"))["scenarios"].values()
    assert [part["kind"] for part in parts] == ["scale", "shift"]

    before = shown(explorer)
    with explorer.expect_download() as started, held_up(state, "download", monkeypatch) as entered:
        explorer.click("#report")
        assert entered.wait(20)
        control(explorer, "Scale").fill("40")
        expect(explorer.locator("#updating")).to_be_visible()
        expect(explorer.locator("#summary")).to_have_css("opacity", "0.3")
        expect(explorer.locator("#message")).to_contain_text("Preparing the report")
    assert "10% higher" in started.value.path().read_text("utf-8")
    assert shown(explorer)[0] > before[0]


def test_no_work_is_lost_or_doubled(explorer, address):
    for count, change in enumerate((10, 20, 30), 1):
        control(explorer, "Scale").fill(str(change))
        explorer.fill("#name", f"up {change}")
        explorer.dblclick("#keep-it")
        expect(kept_names(settled(explorer))).to_have_count(count)
    explorer.get_by_label("Remove up 10").dblclick(delay=150)
    expect(kept_names(explorer)).to_have_count(2)
    explorer.get_by_label("Rename up 20").fill("a fifth")
    explorer.keyboard.press("Enter")
    explorer.get_by_label("Restore a fifth").click()
    expect(control(explorer, "Scale")).to_have_value("20")
    before = shown(explorer)

    explorer.reload()
    assert shown(explorer) == before
    explorer.goto("about:blank")
    explorer.go_back()
    assert shown(explorer) == before
    expect(kept_names(explorer)).to_have_count(2)
    explorer.get_by_text("Put back “up 10”").click()
    expect(kept_names(explorer)).to_have_count(3)
    assert [box.input_value() for box in kept_names(explorer).all()] == [
        "up 10",
        "a fifth",
        "up 30",
    ]


def test_a_phone_shows_the_result_a_refusal_and_a_stopped_server(fit, page):
    page.set_viewport_size({"width": 390, "height": 700})
    given = {f"up {k}": mi.Shift(DOLLARS, k) for k in range(1, MOST_KEPT + 1)}
    warned = replace(fit, warnings=[notice("unread dates", column="hired")])
    with serving(warned, scenarios=given, m=2) as address:
        page.goto(address)
        expect(page.locator("main")).to_contain_text("'hired' holds dates")
        for slider in settled(page).locator(".slider:visible").all():
            slider.scroll_into_view_if_needed()
            expect(page.locator("#value")).to_be_in_viewport()
        assert page.evaluate(SMALLEST_TEXT) >= 7.5
        assert page.eval_on_selector_all("html", SPILT) == []
        control(page, "Scale").fill("5")
        page.click("#keep-it")
        expect(page.locator("#message")).to_contain_text("20 scenarios is the limit")
        expect(page.locator("#message")).to_be_in_viewport()
        page.emulate_media(media="print")
        expect(page.locator("aside")).to_be_hidden()
        expect(page.locator("#words")).to_be_visible()
        page.emulate_media(media="screen")
    expect(page.locator("#message")).to_contain_text("The explorer has stopped")
    expect(page.locator("#keep-it")).to_be_disabled()


def test_names_are_text_and_nothing_is_fetched_from_elsewhere(page, address):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    expect(page.locator("h1")).to_have_text(f"Mean of {DOLLARS}")
    page.select_option("#term", label=f"Share with kind = {SCRIPT}")
    expect(page.locator("h1")).to_have_text(f"Share with kind = {SCRIPT}")
    for level in (DOLLARS, "plain", SCRIPT):
        move(page, f"Odds of {level}", 2, f"kind = {level} multiplies the odds of nonresponse by 2")
    page.fill("#name", SCRIPT)
    page.click("#keep-it")
    expect(kept_names(page)).to_have_value(SCRIPT)
    expect(page.locator("#forest")).to_contain_text(SCRIPT)
    for name in (SCRIPT, DOLLARS):
        expect(page.locator("#pictures")).to_contain_text(name)
    assert page.evaluate("window.hit") is None
    assert page.locator("head > title").count() == 1
    assert all(url.startswith(address) for url in requests)


def test_the_page_recovers_from_an_error_and_finds_a_threshold(explorer):
    control(explorer, "Scale").fill("-50")
    explorer.select_option("#whom", "item")  # there are no such rows
    expect(explorer.locator("#problem")).to_contain_text("This scenario touches no cell")
    assert not re.search(r"\w[(=]", explorer.inner_text("#problem"))
    explorer.click("#reset")
    goal = round(1.1 * shown(explorer)[0])
    explorer.fill("#threshold", str(goal))
    explorer.get_by_text("Find", exact=True).click()
    expect(explorer.locator("#message")).to_contain_text("higher than under MAR")
    assert shown(explorer)[0] == pytest.approx(goal, rel=1e-3)
    explorer.fill("#threshold", "1e9")
    explorer.get_by_text("Find", exact=True).click()
    expect(explorer.locator("#message")).to_contain_text("does not reach")


def test_shares_and_the_top_part_move_the_components(state):
    weights, described = state.fit.ranked().weights, state.components.described(DOLLARS)
    rank = int(weights.argmax()) + 1
    share = described[rank - 1].share

    def shares(*setting):
        return state.components.shares(
            state.result(settings(state, *setting)).imputations.scenarios
        )

    assert shares(f"Rank {rank}", 20, "weights")[rank - 1] == pytest.approx(0.2, abs=0.003)
    assert shares(f"Rank {rank}", 3, "multiply")[rank - 1] > share
    top = state.result(settings(state, "Top 25%", 10)).imputations
    assert top.achieved()["ratio"][DOLLARS] > 1.2


def test_it_says_who_is_in_a_component_and_why_it_cannot_grow(weighted):
    components = ExplorerState(weighted, {}, None, 2, 1).components
    described = max(components.described("y"), key=lambda own: own.share)
    assert float(described.typical.split()[0]) == pytest.approx(20, abs=1)
    assert described.share == pytest.approx(100 / 140, abs=0.3)
    assert "h = 1" in described.traits
    said = " ".join(components.shifts([mi.Reweight(multiply={described.rank: 10})]))
    assert f"Rank {described.rank} goes from" in said


def test_it_says_what_a_scenario_achieved(quick_fit):
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.gamma(9, 10, (120, 2)).round(), columns=["a", "b"])
    table["total"] = table["a"] + table["b"]
    table.loc[:9, "a"] = table.loc[10:19] = np.nan  # the total settles half of the gaps
    state = ExplorerState(quick_fit(table), {}, None, 3, 1)
    result = state.result(settings(state, "Scale", -30))
    now, before = (result.imputations.imputed("a", mar=mar)[1].sum() for mar in (False, True))
    assert 0.8 < now / before < 0.9
    assert f"(−{1 - now / before:.1%}). 10 of the 20" in " ".join(result.achieved("a"))


def test_every_control_can_be_restored_from_its_scenario(state):
    for place, own in enumerate(state.controls):
        given = Settings({place: own.stops[-2] or own.stops[-1]}, "unit")
        assert settings_for(state.controls, scenario_at(state.controls, given)) == given
    assert settings_for(state.controls, mi.Scale(DOLLARS, 2, where="region == 'north'")) is None


def test_only_numbers_are_taken_from_the_browser(state):
    assert state.result({"values": {}, "whom": "all"}) is state.mar
    for wrong in ("__import__('os')", True, None, float("nan"), [1]):
        messages = [{"values": {"0": wrong}, "whom": "all"}, {"values": {}, "whom": wrong}]
        for message in (*messages, {"values": {str(wrong): 1}, "whom": "all"}, wrong):
            with pytest.raises(mi.MnarImputeError, match="Reload"):
                state.result(message)
        for request in (wrong, {"do": wrong}, {"do": "remove", "key": wrong}):
            assert state.act(request)["failed"]
    with pytest.raises(mi.ScenarioError, match="at least −100"):
        state.result(settings(state, "Scale", -101))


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
    assert status("/download/completed") != 200  # only a POST names the page that sent it
    assert status("/", Host="elsewhere.example") == 403
    assert status("/websocket/", Origin=address.rstrip("/"), **upgrade) == 101
    assert status("/websocket/", Origin="http://elsewhere.example", **upgrade) == 403


def test_a_taken_port_is_explained(hostile):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(mi.SettingError, match=f"port {port}"), serving(hostile, m=2, port=port):
            pass
