"""From a slider's move to the last plot's paint. It needs chromium on the PATH."""

import shutil

import numpy as np

import mnarimpute as mi
from tests.benchmarks.measuring import Line
from tests.benchmarks.surveys import amounts, size

TARGET = 0.3
POSITIONS = [2, 5, -1, 7, 3, 9, 1, 4, 6]

# Timed in the page, so that the driver's own delays stay out of it.
MOVE = """async (slider, position) => {
  const redrawn = ["summary", "forest", "pictures"].map((id) => new Promise(
    (done) => new MutationObserver((_, watcher) => done(watcher.disconnect()))
      .observe(document.getElementById(id), { childList: true })));
  const start = performance.now();
  slider.value = 10 + position;
  slider.dispatchEvent(new Event("input"));
  await Promise.all(redrawn);
  await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
  return (performance.now() - start) / 1000;
}"""


def lines(shrink):
    from playwright.sync_api import sync_playwright

    from mnarimpute.views.explorer import serving

    table = amounts(6_609 // shrink, 3, covariates=0)
    with serving(mi.fit(table, progress=False, rng=1)) as address, sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(address)
        page.wait_for_selector("#pictures svg")
        for name in ("Rank 1", "Shift", "Scale", "Tilt"):
            slider = page.locator(".slider:visible", has_text=name).first.locator("[type=range]")
            times = []
            for position in POSITIONS:
                times.append(slider.evaluate(MOVE, position))
                assert page.locator("[data-departs]").count(), f"{name} at {position} was refused"
            slider.evaluate(MOVE, 0)
            yield Line(f"{name} slider, {size(table)}: median", np.median(times), most=TARGET)
            yield Line(f"{name} slider: slowest of {len(times)}", max(times))
