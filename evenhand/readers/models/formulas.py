"""The terms of a statsmodels formula, from patsy or formulaic: what each makes of which columns."""

import ast
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

_QUOTED = re.compile(r"`([^`]*)`")
_MONOTONE = {
    *("C", "I", "center", "scale", "standardize"),
    *(f"np.{name}" for name in ("arcsinh", "cbrt", "exp", "log", "log10", "log1p", "log2", "sqrt")),
}
_ROW_BY_ROW = {
    *_MONOTONE,
    *("Q", "bs", "cc", "cr", "Diff", "Helmert", "Poly", "Sum", "Treatment"),
    *(f"np.{name}" for name in ("abs", "clip", "maximum", "minimum", "power", "square", "where")),
}
_SYNTAX = (
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.Constant, ast.List, ast.Tuple, ast.keyword),
    *(ast.operator, ast.unaryop, ast.cmpop, ast.expr_context),
)


@dataclass(frozen=True, eq=False)
class DesignTerm:
    name: str
    positions: range
    """Of its features, in the design matrix."""
    columns: tuple[str, ...]
    """The user's columns that it reads. The intercept has none."""
    is_monotone: bool = True
    categories: list[Any] | None = None
    """Those of its column, if it takes that as it is for a category."""
    unknown: str | None = None
    """A part of its code that is not known to treat each row on its own."""


def read_terms(design: Any, columns: Collection[str]) -> list[DesignTerm]:
    """`design` is a DesignInfo or a ModelSpec, and `columns` are those of the training table."""
    terms = []
    for term, span in design.term_slices.items():
        codes = [getattr(factor, "code", None) or factor.expr for factor in term.factors]
        trees = [_parsed(code, columns) for code in codes]
        read = [name for tree in trees for name in _columns_in(tree, columns)]
        is_single = len(trees) == 1
        learned = _categories(design, term.factors[0]) if is_single else None
        terms.append(
            DesignTerm(
                ":".join(codes),
                range(span.start, span.stop),
                tuple(dict.fromkeys(read)),
                is_single and learned is None and _is_monotone(trees[0]),
                learned if is_single and _is_bare(trees[0]) else None,
                next(filter(None, (_unknown_part(tree, columns) for tree in trees)), None),
            )
        )
    return terms


def _parsed(code: str, columns: Collection[str]) -> ast.expr:
    """With each quoted name as patsy writes it."""
    code = f"Q({code!r})" if code in columns else _QUOTED.sub(lambda m: f"Q({m[1]!r})", code)
    return ast.parse(code.strip(), mode="eval").body


def _function(node: ast.AST) -> str | None:
    return ast.unparse(node.func).replace("numpy.", "np.") if isinstance(node, ast.Call) else None


def _name(node: ast.AST) -> Any:
    if isinstance(node, ast.Call) and _function(node) == "Q" and node.args:
        return getattr(node.args[0], "value", None)
    return node.id if isinstance(node, ast.Name) else None


def _operands(node: ast.AST) -> list[ast.AST]:
    if isinstance(node, ast.Call):
        return [*node.args, *node.keywords]
    return list(ast.iter_child_nodes(node))


def _columns_in(node: ast.AST, columns: Collection[str]) -> list[str]:
    if (name := _name(node)) in columns:
        return [name]
    is_method = isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)
    parts = ast.iter_child_nodes(node) if is_method else _operands(node)
    return [name for part in parts for name in _columns_in(part, columns)]


def _unknown_part(node: ast.AST, columns: Collection[str]) -> str | None:
    if (name := _name(node)) is not None:
        return None if name in columns or name in _ROW_BY_ROW else str(name)
    if _function(node) not in _ROW_BY_ROW and not isinstance(node, _SYNTAX):
        return _function(node) or ast.unparse(node)
    if isinstance(node, ast.MatMult):
        return "@"
    return next(filter(None, (_unknown_part(part, columns) for part in _operands(node))), None)


def _is_bare(node: ast.expr) -> bool:
    if isinstance(node, ast.Call) and _function(node) == "C" and node.args:
        node = node.args[0]
    return _name(node) is not None


def _is_monotone(node: ast.expr) -> bool:
    match node:
        case ast.Call(args=[inner]) if _function(node) in _MONOTONE:
            return _is_monotone(inner)
        case ast.BinOp(inner, ast.Add() | ast.Sub() | ast.Mult() | ast.Div(), ast.Constant()):
            return _is_monotone(inner)
        case ast.BinOp(ast.Constant(), ast.Add() | ast.Sub() | ast.Mult(), inner):
            return _is_monotone(inner)
    return _name(node) is not None


def _categories(design: Any, factor: Any) -> list[Any] | None:
    if hasattr(design, "factor_infos"):
        learned = design.factor_infos[factor].categories
    else:
        learned = design.encoder_state.get(factor.expr, (None, {}))[1].get("categories")
    return None if learned is None else list(learned)
