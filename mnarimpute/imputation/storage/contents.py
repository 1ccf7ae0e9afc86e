"""What a saved fit holds, under keys that stay the same when classes and fields are renamed.

The keys of `Design` and `Column` are their public arguments.
"""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.constraints.enforcing import Constraints
from mnarimpute.constraints.rules import Rule
from mnarimpute.imputation.storage.archive import Contents
from mnarimpute.imputation.storage.tables import dtype_entry, dtype_of
from mnarimpute.inference import Design
from mnarimpute.mixture import Model, restored, stored
from mnarimpute.notices import Notice
from mnarimpute.table.codebook.book import Codebook
from mnarimpute.table.codebook.derivation import Derivation
from mnarimpute.table.codebook.support import Support
from mnarimpute.table.codebook.variable import Variable
from mnarimpute.table.column import Column
from mnarimpute.table.containers import Container
from mnarimpute.table.incomplete import IncompleteTable
from mnarimpute.table.ranges import Limit

Entry = dict[str, Any]


def contents_of(
    constraints: Constraints,
    model: Model,
    design: Design | None,
    seed: int,
    warnings: list[Notice],
    threads: int | None,
    arguments: Mapping[str, Any],
) -> Contents:
    table, codebook, (entry, arrays) = (
        constraints.table,
        constraints.table.codebook,
        stored(model),
    )
    columns = {name: asdict(column) for name, column in arguments["columns"].items()}
    return {
        "table": table.data,
        "dtypes": {name: dtype_entry(dtype) for name, dtype in table.dtypes.items()},
        "container": [table.container.kind, table.container.layout],
        "codebook": {
            "items": list(codebook.items),
            "predictors": list(codebook.predictors),
            "responses": list(codebook.responses),
            "nominals": [*map(_variable_entry, codebook.nominals.values())],
            "variables": [*map(_variable_entry, codebook.variables.values())],
            "applies": codebook.applies,
            "design": codebook.design,
            "kinds": codebook.kinds,
            "remarks": codebook.remarks,
            "clusters": list(codebook.clusters),
            "time": codebook.time,
            "cluster_level": codebook.cluster_level,
            "derived": {
                name: [own.text, own.inputs, own.levels, own.decimals, own.found]
                for name, own in codebook.derived.items()
            },
            "limits": [list(limit) for limit in codebook.limits],
        },
        "rules": [*map(_rule_entry, constraints.rules)],
        "model": entry,
        "arrays": arrays,
        "design": design and asdict(design),
        "seed": seed,
        "warnings": warnings,
        "threads": threads,
        "arguments": {**arguments, "columns": columns},
    }


def parts_of(contents: Contents) -> tuple[Any, ...]:
    """What `contents_of` was given."""
    data, book, rules = (
        contents["table"],
        contents["codebook"],
        tuple(map(_rule, contents["rules"])),
    )
    codebook = Codebook(
        items=tuple(book["items"]),
        predictors=tuple(book["predictors"]),
        responses=tuple(book["responses"]),
        nominals={own["name"]: _variable(own, data) for own in book["nominals"]},
        ruled=tuple(dict.fromkeys(name for rule in rules for name in rule.terms)),
        variables={own["name"]: _variable(own, data) for own in book["variables"]},
        applies=book["applies"],
        design=book["design"],
        kinds=book["kinds"],
        remarks=book["remarks"],
        clusters=tuple(book.get("clusters", ())),
        time=book.get("time"),
        cluster_level=book.get("cluster_level", {}),
        derived={name: Derivation(*own) for name, own in book.get("derived", {}).items()},
        limits=tuple(Limit(*own) for own in book.get("limits", ())),
    )
    dtypes = {name: dtype_of(entry) for name, entry in contents["dtypes"].items()}
    table = IncompleteTable(codebook, data, dtypes, Container(*contents["container"]))
    columns = {name: Column(**own) for name, own in contents["arguments"]["columns"].items()}
    return (
        Constraints(table, rules),
        restored(contents["model"], contents["arrays"], table),
        contents["design"] and Design(**contents["design"]),
        *(contents[key] for key in ("seed", "warnings", "threads")),
        contents["arguments"] | {"columns": columns},
    )


def _variable_entry(variable: Variable) -> Entry:
    support = variable.support
    return {
        "name": variable.name,
        "kind": variable.kind,
        "labels": None if variable.labels is None else variable.labels.tolist(),
        "limits": [float(support.lower), float(support.upper), float(support.least)],
        "decimals": support.decimals,
        "atoms": support.atoms.tolist(),
    }


def _variable(entry: Entry, data: pd.DataFrame) -> Variable:
    name, labels, (lower, upper, least) = entry["name"], entry["labels"], entry["limits"]
    dtype: Any = data[name].dtype if isinstance(data[name].dtype, pd.CategoricalDtype) else object
    if labels is not None:
        labels = pd.Index(labels, dtype=dtype, tupleize_cols=False)
        if entry["atoms"] != list(range(len(labels))):
            raise ValueError(f"The labels of {name!r} do not match its levels.")
    support = Support(lower, upper, least, entry["decimals"], np.array(entry["atoms"], float))
    return Variable(name, entry["kind"], labels, support)


def _rule_entry(rule: Rule) -> Entry:
    return {
        "text": rule.text,
        "form": [rule.terms, rule.constant, rule.relation],
        "total": rule.total,
        "slack": rule.slack,
        "found": rule.found,
        "denominator": rule.denominator,
        "smallest": rule.smallest,
        "clause": rule.clause,
    }


def _rule(entry: Entry) -> Rule:
    rest = (entry[key] for key in ("total", "slack", "found", "denominator", "smallest"))
    return replace(Rule(entry["text"], *entry["form"], *rest), clause=entry.get("clause", -1))
