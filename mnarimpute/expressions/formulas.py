"""Reading a model formula. formulaic expands the terms and chooses the coding; it runs nothing."""

import ast
import re
from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

import pandas as pd

from mnarimpute.errors import DataError, SettingError, require_columns
from mnarimpute.expressions.expression import LONGEST, Expression
from mnarimpute.expressions.operations import FUNCTIONS, SHAPES
from mnarimpute.expressions.parsing import BACKTICKED, CONTRASTS, NAME, TEXT, parse

MOST_FORMULA_TERMS = 2_000

_TOKEN = re.compile(rf"%in%|{NAME}\(?|{BACKTICKED}|{TEXT}|.", re.DOTALL)


class Factor(Expression):
    """One variable of a model: a column, an expression, `C(column)` or `offset(expression)`."""

    functions: ClassVar = FUNCTIONS | SHAPES
    categorical = offset = False
    reference: Any = None

    def __init__(self, text: str, available: Iterable[Hashable] | None, bare: bool = False) -> None:
        """A `bare` text is a column's name as it stands, however odd."""
        self.bare, self.label = bare, text
        super().__init__(text, available)

    def refusal(self, reason: str) -> SettingError:
        return _unreadable(self.text, reason)

    def failure(self, reason: str) -> DataError:
        return DataError(f"{self.label} cannot be computed: {reason}.")

    def indicated_levels(self) -> tuple[tuple[Hashable, Hashable], ...]:
        """The level that a factor such as `I(region == 'north')` stands for."""
        match self.tree:
            case ast.Call(_, [ast.Compare(ast.Name() as name, [ast.Eq()], [ast.Constant(level)])]):
                return ((self.column(name), level),)
        return ()

    def _read(self) -> ast.expr:
        if self.bare:
            return ast.Name(f"`{self.text}`")
        tree = parse(self.text)
        self.label = ast.unparse(tree)
        match tree:
            case ast.Name():
                self.bare, self.label = True, str(self.column(tree))
            case ast.Call(ast.Name("C"), [ast.Name() as name, *rest], []) if len(rest) < 2:
                self.bare = self.categorical = True
                self.reference = self._reference(rest[0]) if rest else None
                return name
            case ast.Call(ast.Name("offset"), [inner], []):
                self.offset = True
                return inner
        return tree

    def _reference(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Call) and ast.unparse(node.func) in CONTRASTS:
            levels = [*node.args, *(keyword.value for keyword in node.keywords)]
            if len(levels) == 1:
                return self._setting(levels[0])
        raise self.refusal("a reference level is named as in C(region, Treatment('North'))")

    def _unknown(self, name: str, known: Iterable[str]) -> None:
        require_columns([name], known, "the formula")


class Formula(NamedTuple):
    response: Factor
    terms: list[tuple[Factor, ...]]  # the empty term is the intercept
    offsets: list[Factor]

    @property
    def factors(self) -> list[Factor]:
        predictors = [factor for term in self.terms for factor in term]
        return list(dict.fromkeys([self.response, *predictors, *self.offsets]))

    @property
    def columns(self) -> list[Hashable]:
        return list(dict.fromkeys(name for factor in self.factors for name in factor.columns))


@lru_cache(maxsize=64)
def read_formula(
    text: str, available: tuple[Hashable, ...] | None, by: tuple[Hashable, ...]
) -> Formula:
    """Parse `y ~ terms`. With no columns `available` yet, only its form is checked.

    A dot stands for every column but the response and those in `by`.
    """
    from formulaic.errors import FormulaicError

    if len(text) > LONGEST:
        raise SettingError(f"A formula may have {LONGEST:,} characters; got {len(text):,}.")
    pieces = list(_pieces(text))
    place = pieces.index("~") if "~" in pieces else 0
    left, right = "".join(pieces[:place]).strip(), pieces[place + 1 :]
    if not left or not "".join(right).strip():
        raise _unreadable(text, "it needs a response, a ~ and predictors")
    if "+" in pieces[:place] and "(" not in left:
        raise _unreadable(text, "a model has one response, so write a sum as I(a + b)")

    # formulaic is shown only stand-ins for the factors, so it reads no name and no expression.
    factors: dict[str, Factor] = {}
    stand_ins: dict[tuple[str, bool, bool], str] = {}

    def stand_in(factor: Factor) -> str:
        key = factor.label, factor.bare, factor.categorical
        name = stand_ins.setdefault(key, f"_{len(stand_ins)}")
        factors.setdefault(name, factor)
        return name

    response = factors[stand_in(_factor(left, available))]
    algebra = "".join(
        f" {stand_in(_factor(piece, available))} " if re.match(f"{NAME}|[`{{]", piece) else piece
        for piece in right
    )
    others = [name for name in available or ["any column"] if name not in (*response.columns, *by)]
    dot = [stand_in(Factor(str(name), [name], bare=True)) for name in others if "." in right]
    try:
        expanded = [tuple(factors[name] for name in term) for term in _expand(algebra, dot)]
    except KeyError as number:
        raise _unreadable(text, f"{number.args[0]} names no column") from None
    except (AttributeError, TypeError):  # how formulaic fails on "[a)" and on "(a - a) / b"
        raise _unreadable(text, "its brackets do not match, or hold no term") from None
    except (FormulaicError, SyntaxError, ValueError, RecursionError, MemoryError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        reason = re.sub(r"\b_\d+\b", lambda m: factors.get(m[0], response).label, reason)
        raise _unreadable(text, reason) from None

    offsets = [term for term in expanded if any(factor.offset for factor in term)]
    terms = [term for term in expanded if term not in offsets]
    if any(len(term) > 1 for term in offsets):
        raise _unreadable(text, "offset(...) must stand alone")
    if (response,) in terms:
        raise _unreadable(text, f"the response {response.label} is also a predictor")
    if not terms:
        raise _unreadable(text, "it has no coefficient to estimate")
    return Formula(response, list(dict.fromkeys(terms)), [term[0] for term in offsets])


def _unreadable(text: str, reason: str) -> SettingError:
    return SettingError(
        f"{text!r:.300} cannot be read: {reason}. Write a formula like 'y ~ x + log(z)', with "
        "backticks round names that hold spaces or signs, or that are numbers."
    )


def _pieces(text: str) -> Iterator[str]:
    """Cut a formula into its factors, each whole, and the single signs between them."""
    piece, depth = "", 0
    for token in _TOKEN.findall(text):
        piece += token
        if token == "{" or (token.endswith("(") and (depth or token != "(")):
            depth += 1
        elif token in (")", "}") and depth:
            depth -= 1
        if not depth:
            yield piece
            piece = ""
    yield piece


def _factor(piece: str, available: Iterable[Hashable] | None) -> Factor:
    if re.fullmatch(f"{NAME}|{BACKTICKED}", piece):
        return Factor(piece.strip("`"), available, bare=True)
    return Factor(piece[1:-1] if piece[0] + piece[-1] == "{}" else piece, available)


def _expand(algebra: str, dot: list[str]) -> list[list[str]]:
    """The terms of a formula's right side, lowest order first, each as its factors."""
    from formulaic.parser import DefaultFormulaParser

    parser, algebra = DefaultFormulaParser(feature_flags=set()), algebra.replace("^", "**")
    context = {"__formulaic_variables_available__": dot}
    if _most_terms(parser.get_ast(algebra, context=context), len(dot)) > MOST_FORMULA_TERMS:
        raise ValueError(f"it expands to more than {MOST_FORMULA_TERMS:,} terms")
    terms = sorted(parser.get_terms(algebra, context=context).root, key=lambda term: term.degree)
    return [[factor.expr for factor in term.factors if factor.expr != "1"] for term in terms]


def _most_terms(node: Any, columns: int) -> float:
    """A bound on the work of expanding a parsed formula, which can double with each `*`."""
    if not hasattr(node, "operator"):
        return 1
    sizes = []
    while getattr(node, "operator", None) and node.operator.symbol in "+-" and len(node.args) == 2:
        sizes.append(_most_terms(node.args[1], columns))  # a long sum is too deep to recurse on
        node = node.args[0]
    if sizes:
        return sum(sizes) + _most_terms(node, columns)
    sizes = [min(_most_terms(part, columns), 1e6) for part in node.args]
    match node.operator.symbol, sizes:
        case ".", _:
            return columns
        case "**", [size, _]:
            return float(max(size, 2) ** min(int(str(node.args[1])), 20))
        case ":", [left, right]:
            return left * right
        case "*", [left, right]:
            return left + right + left * right
    return sum(sizes)


@lru_cache(maxsize=64)
def choose_coding(
    terms: tuple[tuple[Factor, ...], ...], categorical: frozenset[Factor]
) -> list[list[tuple[Factor, bool]]]:
    """The blocks of a full-rank model matrix: factors, and whether each drops its first level."""
    if not categorical:
        return [[(factor, False) for factor in term] for term in terms]
    import formulaic

    factors = dict.fromkeys(factor for term in terms for factor in term)
    alias = {factor: f"f{place}" for place, factor in enumerate(factors)}
    stand_ins = {
        name: pd.Categorical(["a", "b"]) if factor in categorical else [0.0, 1.0]
        for factor, name in alias.items()
    }
    model = formulaic.Formula([":".join(alias[f] for f in term) or "1" for term in terms])
    structure = model.get_model_matrix(pd.DataFrame(stand_ins)).model_spec.structure
    named = {name: factor for factor, name in alias.items()}
    return [
        [(named[part.factor.expr], part.reduced) for part in block.factors]
        for term in structure
        for block in term.scoped_terms
    ]
