"""The Shiny app: what the page sends, and what it is sent back."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from shiny import App, Inputs, Outputs, Session, reactive, render, req, ui

from mnarimpute.errors import MnarImputeError
from mnarimpute.views import plots
from mnarimpute.views.explorer.desk import (
    CURRENT,
    LONGEST_NAME,
    MOST_KEPT,
    Desk,
    OfferedTerm,
    Outcome,
    free_name,
)
from mnarimpute.views.explorer.sliders import REACH, WHOM, scenario_at
from mnarimpute.views.pages import fill
from mnarimpute.views.wording import plain, scenario_in_words, value_of

Entry = TypeVar("Entry")


def make_app(desk: Desk) -> App:
    """Each browser tab has its own sliders and its own kept scenarios."""
    body = fill("explorer.html", desk=desk, reach=REACH, whom=WHOM, longest_name=LONGEST_NAME)
    head = ui.head_content(
        ui.tags.title("mnarimpute explorer"),
        ui.tags.meta(name="viewport", content="width=device-width, initial-scale=1"),
        ui.tags.link(rel="icon", href="data:,"),
    )
    return App(ui.TagList(head, ui.HTML(body)), partial(_serve, desk))


def _serve(desk: Desk, input: Inputs, output: Outputs, session: Session) -> None:
    kept = reactive.value(dict(desk.given))

    @reactive.calc
    def term() -> OfferedTerm:
        return _chosen(desk.terms, input.term())

    @reactive.calc
    def item() -> Hashable:
        return _chosen(desk.items, input.item())

    @reactive.calc
    def imputed() -> Outcome:
        scenario = scenario_at(desk.sliders, input.positions(), input.whom())
        return desk.outcome(scenario) if scenario else desk.mar

    @reactive.calc
    def attempt() -> Outcome | MnarImputeError:
        try:
            imputed().pooled(term().estimand)
        except MnarImputeError as error:
            return error
        return imputed()

    def moved() -> dict[str, Outcome]:
        """The sliders' scenario, unless it is MAR or out of reach."""
        outcome = attempt()
        return (
            {CURRENT: outcome} if isinstance(outcome, Outcome) and outcome is not desk.mar else {}
        )

    def outcomes() -> dict[str, Outcome]:
        return {"MAR": desk.mar, **kept(), **moved()}

    @render.ui
    def summary() -> ui.HTML:
        outcome = attempt()
        if isinstance(outcome, MnarImputeError):
            return ui.HTML(fill("summary.html", problem=str(outcome)))
        return ui.HTML(fill("summary.html", **_summary(desk, outcome, term())))

    @render.ui
    def forest() -> ui.HTML:
        return ui.HTML(plots.forest(desk.table(outcomes(), term())).svg())

    @render.ui
    def distribution() -> ui.HTML:
        shown = {name: own.imputations for name, own in ({"MAR": desk.mar} | moved()).items()}
        return ui.HTML(plots.distributions(shown, [item()]).svg())

    @render.ui
    def contours() -> ui.HTML:
        ((name, outcome),) = (moved() or {"MAR": desk.mar}).items()
        pair = req(desk.pair(item()))
        return ui.HTML(plots.contours({name: outcome.imputations}, *pair).svg())

    @render.ui
    def components() -> ui.HTML:
        return ui.HTML(plots.components(desk.fit, req(desk.pair(item())), min_rows=1).svg())

    @render.ui
    def shelf() -> ui.HTML:
        words = {name: scenario_in_words(own.imputations.scenarios) for name, own in kept().items()}
        return ui.HTML(fill("shelf.html", kept=words, most=MOST_KEPT))

    @reactive.effect
    @reactive.event(input.keep)
    def _keep() -> None:
        if moved() and isinstance(input.keep(), str) and len(kept()) < MOST_KEPT:
            kept.set({**kept(), free_name(plain(input.keep()), kept()): moved()[CURRENT]})

    @reactive.effect
    @reactive.event(input.drop)
    def _drop() -> None:
        dropped = _chosen(list(kept()), input.drop())
        kept.set({name: outcome for name, outcome in kept().items() if name != dropped})

    def to_save() -> dict[str, Outcome]:
        """Without the sliders' scenario if it has just been kept under a name."""
        return {"MAR": desk.mar, **kept()} | {
            name: outcome for name, outcome in moved().items() if outcome not in kept().values()
        }

    def offer(name: str, file: str | Callable[[], str], content: Callable[[], bytes]) -> None:
        @output(id=name)
        @render.download_link(filename=file)
        def _() -> Iterator[bytes]:
            yield content()

    offer("study", "study.toml", lambda: desk.study(to_save()))
    offer("report", "report.html", lambda: desk.report(to_save(), term()))
    offer(
        "completed",
        lambda: "completed.csv" if moved() else "completed-MAR.csv",
        lambda: desk.completed(moved().get(CURRENT, desk.mar)),
    )


def _chosen(entries: Sequence[Entry], position: Any) -> Entry:
    """The entry at a position that the page sent; anything else is ignored."""
    by_position = {str(k): entry for k, entry in enumerate(entries)}
    req(isinstance(position, str) and position in by_position)
    return by_position[position]


def _summary(desk: Desk, outcome: Outcome, term: OfferedTerm) -> dict[str, Any]:
    table = desk.table({"mar": desk.mar, "now": outcome}, term).droplevel("term")
    mar, now = table.to_dict("records")
    shown = partial(value_of, term.name, error=mar["std_error"])
    change = now["estimate"] - mar["estimate"]
    return {
        "problem": None,
        "term": term.name,
        "now": now,
        "mar": mar,
        "shown": shown,
        "change": "+" * (change > 0) + shown(change).replace("%", " points"),
        "words": scenario_in_words(outcome.imputations.scenarios),
        "departs": outcome is not desk.mar,
        "warnings": list(dict.fromkeys(outcome.warnings)),
    }
