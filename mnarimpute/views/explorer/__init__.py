"""Sliders for the scenarios, in a page served to this machine alone."""

import threading
import webbrowser
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec

from mnarimpute.errors import SettingError
from mnarimpute.imputation.fitted import Fit
from mnarimpute.inference import Estimand
from mnarimpute.sensitivity.shared import Scenarios
from mnarimpute.streams import Seed


def explore(
    fit: Fit,
    *,
    scenarios: Mapping[str, Scenarios] | None = None,
    estimand: Estimand | Sequence[Estimand] | None = None,
    m: int = 20,
    rng: Seed = None,
    port: int = 0,
    browser: bool = True,
) -> None:
    """Open the explorer, and serve it on 127.0.0.1 until Ctrl-C.

    Args:
        fit: The fitted survey.
        scenarios: Scenarios by name, kept from the start.
        estimand: What to offer; by default each item's mean and total, or its proportions.
        m, rng: As for `Fit.impute`, but the seed is the fit's by default.
        port: 0 takes any that is free.
        browser: Whether to open the page as well as print its address.
    """
    with serving(fit, scenarios=scenarios, estimand=estimand, m=m, rng=rng, port=port) as address:
        print(f"The explorer is at {address} until you press Ctrl-C.", flush=True)
        with suppress(KeyboardInterrupt):
            if browser:
                webbrowser.open(address)
            while not threading.Event().wait(0.5):  # on Windows an endless wait ignores Ctrl-C
                pass


@contextmanager
def serving(
    fit: Fit,
    *,
    scenarios: Mapping[str, Scenarios] | None = None,
    estimand: Estimand | Sequence[Estimand] | None = None,
    m: int = 20,
    rng: Seed = None,
    port: int = 0,
) -> Iterator[str]:
    """Serve the explorer from a thread while the block lasts, and yield its address."""
    require_shiny()
    from mnarimpute.views.explorer.app import on_loopback
    from mnarimpute.views.explorer.state import ExplorerState

    with on_loopback(ExplorerState(fit, scenarios or {}, estimand, m, rng), port) as address:
        yield address


def require_shiny() -> None:
    if find_spec("shiny") is None:
        raise SettingError(
            "The explorer needs Shiny. Install it with `pip install shiny`, or install this "
            "package with its [explore] extra."
        )
