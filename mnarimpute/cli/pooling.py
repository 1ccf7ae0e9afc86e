"""The command that pools imputations made elsewhere."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import mnarimpute as mi
from mnarimpute.cli import options, terminal
from mnarimpute.cli.options import Force, sharing, study_keys, takes

_FILES = "Completed tables: in long form, with plausible values, or a file for each."
_layout, _estimating = (
    partial(takes, panel="The layout"),
    partial(takes, panel="What to estimate (each option but --where is repeatable)"),
)
Texts = list[str] | None
_STUDY = options.Group("Options", None, {"study": options.STUDY.options["study"]})


@sharing(_STUDY, options.DESIGN, options.READING)
def pool(
    files: Annotated[list[Path], typer.Argument(metavar="FILE", help=_FILES, show_default=False)],
    out: Annotated[Path | None, takes("TABLE", "Write the table, as .csv or .xlsx.")] = None,
    imputation: Annotated[
        str | None, _layout("COLUMN", "Numbers the tables, as .imp does.")
    ] = None,
    row: Annotated[str | None, _layout("COLUMN", "Names the rows, as .id does.", "--id")] = None,
    plausible: Annotated[
        Texts, _layout("NAME=PATTERN", "Such as 'maths=PV*MATH'. Repeatable.")
    ] = None,
    mean: Annotated[
        Texts, _estimating("Y", "A column, or an expression such as 'bmi >= 30'.")
    ] = None,
    total: Annotated[Texts, _estimating("Y", "Its total.")] = None,
    proportion: Annotated[Texts, _estimating("Y", "The share of each level.")] = None,
    by: Annotated[
        Texts, _estimating("DOMAIN", "A column, or such as 'cut(age, [40, 65])'.")
    ] = None,
    where: Annotated[str | None, _estimating("CONDITION", "Such as 'age >= 20'.")] = None,
    force: Force = False,
    **shared: Any,
) -> None:
    """Pool imputations, implicates or plausible values that were made elsewhere.

    \b
    Examples:
      mnarimpute pool mice_long.csv --mean income --by region --out table.xlsx
      mnarimpute pool pisa.sav --plausible 'maths=PV*MATH' --weights W_FSTUWT \\
          --replicates 'W_FSTURWT*' --replication fay
    """
    from dataclasses import replace

    from mnarimpute.cli.results import show_tabulation
    from mnarimpute.imputation.findings import unweighted
    from mnarimpute.sensitivity.sweeping import default_estimands
    from mnarimpute.study import Study, read_study

    if out and out.expanduser().exists() and not force:
        raise mi.FileError(f"{out} exists already. Choose another name, or give --force.")
    if odd := [text for text in plausible or () if "=" not in text]:
        raise mi.SettingError(f"--plausible takes NAME=PATTERN; got {odd[0]!r}.")
    stated = shared.get("study")
    study = (read_study(stated) if stated else Study()).updated(study_keys(shared))
    if study.scenarios or study.tipping_points:
        terminal.remark("Note", "Scenarios need a fit, so the study's are not run.")
    design = study.design.build() if study.design else None
    with terminal.working("Reading the tables"):
        imputations = mi.read_completed(
            files,
            design=design,
            imputation=imputation,
            id=row,
            plausible=dict(text.split("=", 1) for text in plausible or ()),
            **(study.file.stated() if study.file else {}),
        )
    for note in imputations.incomplete.data.attrs.get("notes", ()):
        terminal.remark("Note", note)
    kinds: dict[Any, Texts] = {mi.Mean: mean, mi.Total: total, mi.Proportion: proportion}
    estimands = [kind(y) for kind, names in kinds.items() for y in names or ()]
    caution = unweighted(imputations.incomplete, design)
    estimands = estimands or [entry.build() for entry in study.estimands]
    estimands = estimands or default_estimands(
        imputations.incomplete, imputations.varying, not caution
    )
    if not estimands:
        raise mi.DataError("The tables do not differ. Say what to estimate, as with --mean.")
    domains: dict[str, Any] = {key: own for key, own in {"by": by, "where": where}.items() if own}
    with terminal.working("Pooling"):
        table = mi.tabulate(imputations, [replace(own, **domains) for own in estimands])
    if out:
        mi.write_tabulation(out, table, force=force, protect=[*files, *filter(None, [stated])])
    terminal.say(
        f"{len(imputations)} tables of {len(imputations.incomplete.data):,} rows. Imputed: "
        f"{terminal.names(imputations.varying)}"
    )
    if caution:
        terminal.say(caution)
    show_tabulation(table)
    if out:
        terminal.say(f"Wrote {out}.")
