"""The Shiny app. It hands out confidential rows, so it answers only this machine's own pages."""

import socket
import tempfile
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import uvicorn
from shiny import App, Inputs, reactive, render, req, ui
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from mnarimpute.errors import MnarImputeError, SettingError, require_count
from mnarimpute.inference import Estimand, Regression
from mnarimpute.inference.terms import Term
from mnarimpute.phrases import printable
from mnarimpute.sensitivity.reach import enters
from mnarimpute.table.files import write_completed
from mnarimpute.views import plots
from mnarimpute.views.explorer.state import (
    CURRENT,
    LONGEST_NAME,
    MOST_KEPT,
    REACH,
    WHOM,
    ExplorerState,
    ScenarioResult,
    free_name,
    scenario_at,
    term_table,
)
from mnarimpute.views.pages import fill
from mnarimpute.views.report import write_report
from mnarimpute.views.wording import is_share, number, scenario_in_words, value_of

HOST = "127.0.0.1"
Entry = TypeVar("Entry")


@contextmanager
def on_loopback(state: ExplorerState, port: int) -> Iterator[str]:
    """Run the app in a thread, since a notebook's own event loop is taken."""
    require_count("port", port, 0, 65_535)
    body = fill("explorer.html", state=state, reach=REACH, whom=WHOM, longest_name=LONGEST_NAME)
    head = ui.head_content(
        ui.tags.title("mnarimpute explorer"),
        ui.tags.meta(name="viewport", content="width=device-width, initial-scale=1"),
        ui.tags.link(rel="icon", href="data:,"),
    )
    app = _own_pages_only(App(ui.TagList(head, ui.HTML(body)), partial(_serve, state)))
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise SettingError(
            f"Cannot listen on port {port}: {error.strerror}. Choose another, or 0 for any."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or small replies wait 40 ms
    config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    with listener:
        thread.start()
        try:
            yield f"http://{HOST}:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            thread.join(5)


def _own_pages_only(app: ASGIApp) -> ASGIApp:
    """Any site that the user visits can address loopback, but its name shows in the headers."""

    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        answer = app
        if scope["type"] != "lifespan":
            headers = Headers(scope=scope)
            host = headers.get("host", "")
            local = host.partition(":")[0] in (HOST, "localhost")
            if not local or headers.get("origin") not in (None, f"http://{host}"):
                refusal = PlainTextResponse("The explorer answers only its own page.", 403)
                answer = refusal if scope["type"] == "http" else WebSocketClose()
        await answer(scope, receive, send)

    return checked


def _serve(state: ExplorerState, input: Inputs) -> None:
    """Each browser tab has its own sliders and its own kept scenarios."""
    kept, mar = reactive.value(dict(state.given)), {"MAR": state.mar}

    def term() -> tuple[Hashable, Estimand]:
        return _chosen(state.terms, input.term())

    def pair() -> list[Hashable]:
        names = state.rows.numeric_columns(_chosen(state.items, input.item()))
        req(len(names) > 1)
        return names[:2]

    @reactive.calc
    def imputed() -> ScenarioResult:
        scenario = scenario_at(state.sliders, input.positions(), input.whom())
        return state.impute(scenario) if scenario else state.mar

    @reactive.calc
    def problem() -> str | None:
        try:
            imputed().pooled(term()[1])
        except MnarImputeError as error:
            return str(error)
        return None

    def moved() -> dict[str, ScenarioResult]:
        """The sliders' scenario, unless it is MAR or out of reach."""
        return {} if problem() or imputed() is state.mar else {CURRENT: imputed()}

    @render.ui
    def summary() -> ui.HTML:
        values = {} if problem() else _summary(state.mar, imputed(), *term())
        return ui.HTML(fill("summary.html", problem=problem(), **values))

    @render.ui
    def forest() -> ui.HTML:
        return ui.HTML(plots.forest(term_table(mar | kept() | moved(), *term())).svg())

    @render.ui
    def distribution() -> ui.HTML:
        shown = {name: own.imputations for name, own in (mar | moved()).items()}
        return ui.HTML(plots.distributions(shown, [_chosen(state.items, input.item())]).svg())

    @render.ui
    def contours() -> ui.HTML:
        shown = {name: own.imputations for name, own in (moved() or mar).items()}
        return ui.HTML(plots.contours(shown, *pair()).svg())

    @render.ui
    def components() -> ui.HTML:
        return ui.HTML(plots.components(state.fit, pair(), min_rows=1).svg())

    @render.ui
    def kept_list() -> ui.HTML:
        words = {name: scenario_in_words(own.imputations.scenarios) for name, own in kept().items()}
        return ui.HTML(fill("kept.html", kept=words, most=MOST_KEPT))

    @reactive.effect
    @reactive.event(input.keep)
    def _keep() -> None:
        if moved() and isinstance(input.keep(), str) and len(kept()) < MOST_KEPT:
            kept.set({**kept(), free_name(printable(input.keep()), kept()): moved()[CURRENT]})

    @reactive.effect
    @reactive.event(input.drop)
    def _drop() -> None:
        dropped = _chosen(list(kept()), input.drop())
        kept.set({name: result for name, result in kept().items() if name != dropped})

    def to_save() -> dict[str, ScenarioResult]:
        """Without the sliders' scenario if it has just been kept under a name."""
        return kept() | {n: own for n, own in moved().items() if own not in kept().values()}

    @render.download_link(filename="study.toml")
    def study() -> Iterator[str]:
        yield state.study(mar | to_save())

    @render.download_link(filename="report.html")
    def report() -> Iterator[bytes]:
        name, estimand = term()
        write = partial(
            write_report,
            state.fit,
            scenarios={key: own.imputations.scenarios for key, own in to_save().items()} or None,
            estimand=sorted(state.estimands, key=lambda own: own is not estimand),
            headline=None if isinstance(estimand, Regression) else name,
            m=state.shared.m,
            rng=state.shared.seed,
        )
        yield _written("report.html", write)

    @render.download_link(filename=lambda: "completed.csv" if moved() else "completed-MAR.csv")
    def completed() -> Iterator[bytes]:
        tables = moved().get(CURRENT, state.mar).imputations
        yield _written("completed.csv", lambda path: write_completed(path, tables.original, tables))


def _written(name: str, write: Callable[[Path], None]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, name))
        return Path(folder, name).read_bytes()


def _chosen(entries: Sequence[Entry], position: Any) -> Entry:
    """The entry at a position that the page sent; anything else is ignored."""
    by_position = {str(k): entry for k, entry in enumerate(entries)}
    req(isinstance(position, str) and position in by_position)
    return by_position[position]


def _summary(
    mar: ScenarioResult, now: ScenarioResult, term: Hashable, estimand: Estimand
) -> dict[str, Any]:
    before, after = term_table({"mar": mar, "now": now}, term, estimand).to_dict("records")
    change, error = after["estimate"] - before["estimate"], before["std_error"]
    shown = partial(value_of, term, error=error)
    size = f"{number(100 * change, 100 * error)} points" if is_share(term) else shown(change)
    idle = isinstance(term, Term) and not enters(mar.imputations, [term])[0]
    untested = [f"No imputed value enters {term}, so no slider can move it."] * idle
    return {
        "term": term,
        "now": after,
        "mar": before,
        "shown": shown,
        "change": "+" * (change > 0) + size,
        "words": scenario_in_words(now.imputations.scenarios),
        "departs": now is not mar,
        "warnings": untested + list(dict.fromkeys(now.warnings)),
    }
