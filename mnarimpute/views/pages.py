"""Filling the HTML templates. Every value is escaped; a plot alone goes in as markup."""

from typing import Any

import jinja2
from markupsafe import Markup

from mnarimpute.phrases import counted, printable
from mnarimpute.views.wording import exact_percent, number, percent, term_as_heading, term_in_words

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("mnarimpute.views"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)
_WORDING = counted, exact_percent, number, percent, printable, term_as_heading, term_in_words
_TEMPLATES.filters |= {own.__name__: own for own in _WORDING}
_TEMPLATES.filters["svg"] = lambda plot: Markup(plot.svg())  # matplotlib escapes the text within
_TEMPLATES.filters["thousands"] = "{:,}".format


def fill(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)
