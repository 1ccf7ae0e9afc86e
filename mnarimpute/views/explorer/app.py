"""The Shiny app. It hands out confidential rows, so it answers only this machine's own pages."""

import secrets
import socket
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import uvicorn
from shiny import App, Inputs, Outputs, Session, reactive, render, ui
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from mnarimpute.errors import MnarImputeError, SettingError, require_count
from mnarimpute.inference import Estimand
from mnarimpute.views import plots
from mnarimpute.views.binning import SHAPE
from mnarimpute.views.explorer.controls import WHOM
from mnarimpute.views.explorer.kept import CURRENT, LONGEST_NAME
from mnarimpute.views.explorer.results import ScenarioResult, comparison, term_rows, untested
from mnarimpute.views.explorer.state import ExplorerState, chosen
from mnarimpute.views.forest import forest as laid_out
from mnarimpute.views.messages import error_in_words, warning_in_words
from mnarimpute.views.pages import fill
from mnarimpute.views.plots.canvas import NARROW
from mnarimpute.views.wording import is_share, model_in_words

HOST = "127.0.0.1"


@contextmanager
def on_loopback(state: ExplorerState, port: int) -> Iterator[str]:
    """Run the app in a thread, since a notebook's own event loop is taken."""
    require_count("port", port, 0, 65_535)
    body = fill(
        "explorer.html",
        state=state,
        whom=WHOM,
        longest_name=LONGEST_NAME,
        is_share=is_share,
        members=[state.components.described(item) for item in state.items],
        warnings=list(map(warning_in_words, state.fit.warnings)),
        visit=secrets.token_hex(8),  # settings stored for another server are not this one's
    )
    head = ui.head_content(
        ui.tags.title("mnarimpute explorer"),
        ui.tags.meta(name="viewport", content="width=device-width, initial-scale=1"),
        ui.tags.link(rel="icon", href="data:,"),
    )
    page = App(ui.TagList(head, ui.HTML(body)), partial(_serve, state, reactive.value(0)))
    files = Route("/download/{kind}", partial(_download, state), methods=["POST"])
    app = _own_pages_only(Starlette(routes=[files, Mount("/", page)]))
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise SettingError(
            f"Cannot listen on port {port}: {error.strerror}. Choose another, or 0 for any."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or small replies wait 40 ms
    config = uvicorn.Config(
        app, log_config=None, access_log=False, timeout_graceful_shutdown=1, ws_ping_interval=None
    )  # a long report would outlast a ping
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


async def _download(state: ExplorerState, request: Request) -> Response:
    """On the event loop, as all else is: matplotlib and the warning filters are not thread-safe."""
    try:
        name, contents = state.download(request.path_params["kind"], await request.json())
    except (MnarImputeError, ValueError) as error:
        return PlainTextResponse(error_in_words(error), 400)
    return Response(contents, headers={"File-Name": name}, media_type="application/octet-stream")


def _serve(
    state: ExplorerState, edits: reactive.Value[int], input: Inputs, _: Outputs, session: Session
) -> None:
    """Each browser tab has its own sliders. `edits` counts the changes to the kept scenarios."""

    def term() -> tuple[Hashable, Estimand]:
        return chosen(state.terms, input.estimate())

    def item() -> Hashable:
        return chosen(state.items, input.focus())

    def pair() -> list[Hashable]:
        """The item and another numeric column, if there is enough to draw."""
        names = state.rows.numeric_columns(item())[:2]
        enough = len(names) > 1 and state.rows.enough(state.rows.observed(*names), SHAPE)
        return names if enough and item() in names else []

    @reactive.calc
    def imputed() -> ScenarioResult | str:
        try:
            return state.result(input.settings())
        except MnarImputeError as error:
            return str(error)

    @reactive.calc
    def current() -> ScenarioResult | str:
        """The sliders' result, or why there is none."""
        try:
            if isinstance(result := imputed(), ScenarioResult):
                result.pooled(term()[1])
        except MnarImputeError as error:
            return error_in_words(error)
        return result

    def beside_mar() -> dict[str, ScenarioResult]:
        moved = {CURRENT: now} if isinstance(now := current(), ScenarioResult) else {}
        return {"MAR": state.mar} | ({} if now is state.mar else moved)

    def tables() -> dict[str, Any]:
        return {name: own.imputations for name, own in beside_mar().items()}

    @render.ui
    def summary() -> ui.HTML:
        now = current()
        values = {"problem": now} if isinstance(now, str) else comparison(state.mar, now, *term())
        return ui.HTML(fill("summary.html", turn=input.turn(), term=term()[0], **values))

    @render.ui
    def meaning() -> ui.HTML:
        if isinstance(now := current(), str):
            return ui.HTML("")
        shifts = state.components.shifts(now.imputations.scenarios)
        said = {
            "achieved": " ".join([*shifts, *now.achieved(item())]),
            "model": model_in_words(term()[0]),
        }
        warnings = [*untested(state.mar, term()[0]), *now.warnings(term()[1])]
        return ui.HTML(fill("meaning.html", now=now, warnings=warnings, **said))

    @render.ui
    def forest() -> ui.HTML:
        edits()
        rows = term_rows({"MAR": state.mar} | state.kept.results | beside_mar(), *term())
        drawn = rows["estimate"].notna()["MAR"] and laid_out(term()[0], rows)
        return ui.HTML(fill("estimates.html", plot=drawn))

    @render.ui
    def pictures() -> ui.HTML:
        drawn = [plots.distributions(tables(), [item()], min_rows=1, width=NARROW)]
        drawn += [plots.contours(tables(), *pair(), min_rows=1, together=True)] if pair() else []
        return ui.HTML("".join(f"<figure>{plot.svg()}</figure>" for plot in drawn))

    @render.ui
    def members() -> ui.HTML:
        parts = [part for own in tables().values() for part in own.scenarios]
        whom, described = parts[0].rows if parts else "all", state.components.described(item())
        before, after = (state.components.shares(own, whom) for own in ([], parts))
        shares = {"before": before, "after": after, "moved": (before != after).any()}
        return ui.HTML(
            fill(
                "members.html",
                components=described,
                item=item(),
                numeric=state.rows.is_numeric(item()),
                **shares,
            )
        )

    @render.ui
    def ellipses() -> ui.HTML:
        return ui.HTML(plots.components(state.fit, pair(), min_rows=1).svg() if pair() else "")

    @render.ui
    def kept_list() -> ui.HTML:
        edits()
        return ui.HTML(fill("kept.html", kept=state.kept, longest_name=LONGEST_NAME))

    @reactive.effect
    @reactive.event(input.request)
    async def _act() -> None:
        await session.send_custom_message("reply", state.act(input.request()))
        edits.set(edits() + 1)
