"""From a user's text to a syntax tree. Python's parser reads it, and nothing runs it."""

import ast
import keyword
import re
from collections.abc import Hashable, Iterable
from functools import reduce

# Letters beyond ASCII are listed apart, since \w leaves out the vowel signs of Indic scripts.
NAME = r"(?<![\w.])[^\W\d](?:[\w.]|[^\0-\x7f\s≤≥−])*"
BACKTICKED = r"`[^`]*`"
TEXT = r"""'(?:\\.|[^'\\])*'?|"(?:\\.|[^"\\])*"?"""
CONTRASTS = ("Treatment", "contr.treatment")
# As in R, ^ is a power, and & and | bind less tightly than a comparison.
_SPELLINGS = {"=": "==", "^": "**", "&": " and ", "|": " or ", "≤": "<=", "≥": ">=", "−": "-"}


def quoted(name: Hashable) -> str:
    """A column's name as an expression writes it."""
    plain = all(w.isidentifier() and not keyword.iskeyword(w) for w in str(name).split("."))
    return str(name) if plain else f"`{name}`"


def parse(text: str, labels: Iterable[str] = ()) -> ast.expr:
    """The tree of a text, in which `labels` are names even without backticks.

    >>> ast.unparse(parse("`net pay` ≥ x^2 and `sex` = 'f'"))
    "(`net pay` >= x ** 2) & (sex == 'f')"
    """
    present = sorted((label for label in labels if label and label in text), key=len, reverse=True)
    label = rf"(?<![\w.])`?(?P<label>{'|'.join(map(re.escape, present)) or '(?!)'})`?(?![\w.])"
    names: dict[str, str] = {}

    def respell(token: re.Match[str]) -> str:
        spelling = f"`{token['label']}`" if token["label"] else token[0]
        if spelling == "#":
            raise SyntaxError
        if not token.lastgroup or keyword.iskeyword(spelling):
            return " " if spelling.isspace() else _SPELLINGS.get(spelling, spelling)
        plain = re.fullmatch(r"`([A-Za-z][\w.]*)`", spelling, re.ASCII)
        names[stand_in := f"_{len(names)}"] = quoted(plain[1]) if plain else spelling
        return f" {stand_in} "

    python = re.sub(rf"(?s){label}|(?P<name>{NAME}|{BACKTICKED})|{TEXT}|[<>=!]=|.", respell, text)
    tree = ast.parse(python.strip(), mode="eval").body
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
    normal: ast.expr = _Normaliser().visit(tree)
    return normal


class _Normaliser(ast.NodeTransformer):
    """Gives each construct one form."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        op = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
        operands: list[ast.expr] = [self.visit(value) for value in node.values]
        return reduce(lambda left, right: ast.BinOp(left, op, right), operands)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        """After a function's first argument, `=` names a setting and does not compare."""
        self.generic_visit(node)
        for argument in node.args[0 if ast.unparse(node.func) in CONTRASTS else 1 :]:
            match argument:
                case ast.Compare(ast.Name(name), [ast.Eq()], [value]):
                    node.args.remove(argument)
                    node.keywords.append(ast.keyword(name, value))
        return node
