"""Claim: the expressions that the function of a FunctionTransformer computes, for any rows.

The function runs once, on symbolic columns. They have no length and no truth value, so it cannot
branch on the data or look at other rows. It sees only the listed parts of NumPy, pandas and the
builtins, plain constants, and other functions under the same rules. Anything else is refused.
"""

import builtins
import dis
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from types import CellType, CodeType, FunctionType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from evenhand.ir.expressions import EXACT_INTEGERS, RISING, Expression, Operand, applied
from evenhand.readers.preprocessing.pipelines import NotCompilable
from evenhand.support.errors import first_line

_MOST_OPERATIONS = 200
_ALL = slice(None)
_ROWS = object()
"""Stands for the index."""
_BUILTINS = "abs dict enumerate float int list range sorted str sum tuple zip"
_REFUSED_CODE = {
    "PUSH_EXC_INFO": "try or with",
    **dict.fromkeys(("STORE_GLOBAL", "STORE_ATTR"), "a variable that outlives it"),
}
_IN_PLACE = "iadd isub imul itruediv ipow iand ior"


def trace(step: Any, width: int) -> tuple[list[Expression], bool]:
    """Each output in terms of the inputs' positions, and whether it writes into its input.

    Raises NotCompilable.
    """
    names = None if step.validate else getattr(step, "feature_names_in_", None)
    if getattr(step, "n_features_in_", None) != width:
        _refuse("an input that is not a table")
    columns = [_Cell(Operand(at)) for at in range(width)]
    given = _Array(columns) if names is None else _Frame(columns, list(names))
    try:
        result = _admitted(step.func)(given, **_admitted(step.kw_args or {}))
    except NotCompilable:
        raise
    except Exception as error:
        raise NotCompilable(f"its function cannot be followed ({first_line(error)})") from error
    if not isinstance(result, _Symbolic) or result.is_flat:
        raise NotCompilable("its function does not return a table")
    return [cell.expression for cell in result.cells], given.cells != columns


def _refuse(what: str) -> NoReturn:
    raise NotCompilable(f"its function uses {what}")


class _Cell:
    """One column's expression."""

    def __init__(self, expression: Expression, is_flag: bool = False, size: int = 1) -> None:
        self.expression, self.is_flag, self.size = expression, is_flag, size
        if size > _MOST_OPERATIONS:
            _refuse(f"over {_MOST_OPERATIONS} operations for one feature")


def _constant(number: Any) -> _Cell:
    is_number = type(number) in (int, float, bool, np.float64, np.int64)
    if not is_number or EXACT_INTEGERS <= abs(number) < np.inf:
        _refuse(f"a constant of the type {type(number).__name__}, or a very large one")
    return _Cell(float(number), isinstance(number, bool))


def _is_gap(number: Any) -> bool:
    _constant(number)
    return bool(np.isnan(number))


def _cell(name: str, *cells: _Cell) -> _Cell:
    flags = [each.is_flag for each in cells]
    if name in ("and", "or"):
        if not all(flags):
            _refuse("& or | on numbers")
        name = "minimum" if name == "and" else "maximum"
    elif name == "not":
        if not all(flags):
            _refuse("~ on numbers")
        return _Cell(applied("subtract", 1.0, cells[0].expression), True, cells[0].size + 1)
    elif all(flags) and name not in ("positive", "where"):
        _refuse("arithmetic on flags alone; cast them with astype(float)")
    if name == "power" and cells[1].expression == 2.0:
        name, cells = "square", cells[:1]
    is_flag = name in ("greater", "greater_equal", "equal", "isnan") or (
        all(flags[name == "where" :]) and name != "positive"
    )
    size = 1 + sum(each.size for each in cells)
    return _Cell(applied(name, *(each.expression for each in cells)), is_flag, size)


def _apply(name: str, *operands: Any) -> Any:
    """Column by column. Only constants, and arrays of one column, are broadcast."""
    tables = [each for each in operands if isinstance(each, _Symbolic)]
    if not tables:
        if name not in RISING:
            _refuse(f"{name} on constants")
        return getattr(np, name)(*operands)
    shape = max(tables, key=lambda each: (each.is_labelled, len(each.cells)))
    for each in tables:
        is_aligned = not isinstance(each, _Frame) or each.names == shape.names
        if each.is_flat != shape.is_flat or not is_aligned:
            _refuse("arithmetic on tables of different shapes")
    width = len(shape.cells)
    cells = [each.cells if isinstance(each, _Symbolic) else [_constant(each)] for each in operands]
    rows = zip(*(each * width if len(each) == 1 else each for each in cells), strict=True)
    names = {each.names[0] for each in tables if type(each) is _Series}
    result = shape.like([_cell(name, *each) for each in rows])
    return _Series(result.cells, [None]) if len(names) > 1 else result


def _flipped(name: str) -> Callable[[Any, Any], Any]:
    return lambda left, right: _apply(name, right, left)


def _method(name: str) -> Callable[..., Any]:
    return lambda *operands: _apply(name, *operands)


def _clip(table: Any, a_min: Any = None, a_max: Any = None) -> Any:
    for name, end in (("maximum", a_min), ("minimum", a_max)):
        if end is not None:
            # pandas swaps ends that are out of order, and ignores one that is a gap.
            if _is_gap(end) or (a_min is not None and end < a_min):
                _refuse("clip with ends that are gaps, or out of order")
            table = _apply(name, table, end)
    return table


class _Symbolic:
    """Some columns of any number of rows."""

    is_flat = is_labelled = False

    def __init__(self, cells: Sequence[_Cell], names: Sequence[Any] = ()) -> None:
        self.cells, self.names = list(cells), list(names)

    def like(self, cells: Sequence[_Cell]) -> Any:
        return type(self)(cells, self.names)

    def __getattr__(self, name: str) -> Any:
        _refuse(f".{name}")

    def __bool__(self) -> bool:
        _refuse("a branch on the data")

    def __iter__(self) -> Iterator[Any]:
        _refuse("a loop over a table")

    __add__, __radd__ = _method("add"), _flipped("add")
    __sub__, __rsub__ = _method("subtract"), _flipped("subtract")
    __mul__, __rmul__ = _method("multiply"), _flipped("multiply")
    __truediv__, __rtruediv__ = _method("divide"), _flipped("divide")
    __gt__, __lt__ = _method("greater"), _flipped("greater")
    __ge__, __le__ = _method("greater_equal"), _flipped("greater_equal")
    __pow__, __neg__, __abs__ = _method("power"), _method("negative"), _method("absolute")
    __and__, __or__, __invert__ = _method("and"), _method("or"), _method("not")
    __array_ufunc__ = None  # So that NumPy's scalars defer to the methods above.

    def __eq__(self, other: object) -> Any:
        return _apply("equal", self, other)

    def __ne__(self, other: object) -> Any:
        return ~(self == other)

    def __repr__(self) -> str:
        _refuse("the text of a table")

    def copy(self) -> Any:
        return self.like(self.cells)

    def astype(self, kind: Any) -> Any:
        are_flags = all(each.is_flag for each in self.cells)
        if kind not in (float, "float", "float64") and not (are_flags and kind in (int, "int")):
            _refuse("astype, other than to float, or of flags to int")
        return _apply("positive", self)


for _name in _IN_PLACE.split():  # Another name for the same data would change too.
    setattr(_Symbolic, f"__{_name}__", lambda *_: _refuse("an operator such as +=, in place"))


class _Array(_Symbolic):
    clip = _clip

    def __getitem__(self, key: Any) -> Any:
        if type(key) is not tuple or len(key) != 2 or key[0] != _ALL:
            _refuse("some of the rows")
        chosen = np.arange(len(self.cells))[key[1]]
        if chosen.ndim > 1:
            _refuse("a third axis")
        return (_Array if chosen.ndim else _Vector)([self.cells[at] for at in chosen.ravel()])


class _Vector(_Symbolic):
    is_flat = True
    clip = _clip

    def reshape(self, *shape: Any) -> _Array:
        if shape not in ((-1, 1), ((-1, 1),)):
            _refuse("reshape, other than to one column")
        return _Array(self.cells)

    def __getitem__(self, key: Any) -> _Array:
        return _Array(self.cells) if key == (_ALL, None) else _refuse("some of the rows")


class _Labelled(_Symbolic):
    is_labelled = True
    index = _ROWS
    abs, isna, isnull = _method("absolute"), _method("isnan"), _method("isnan")
    add, sub, mul, div = map(_method, ("add", "subtract", "multiply", "divide"))

    def to_numpy(self) -> Any:
        return _as_array(self)

    values = property(to_numpy)

    def notna(self) -> Any:
        return ~_apply("isnan", self)

    def clip(self, lower: Any = None, upper: Any = None) -> Any:
        return _clip(self, lower, upper)

    def fillna(self, value: Any) -> Any:
        if type(value) is _Series and not self.is_flat:
            _refuse("fillna of a frame with a column")
        return _apply("fill", self, value).named_as(self)

    def where(self, cond: Any, other: Any = np.nan) -> Any:
        return _apply("where", cond, self, other).named_as(self)

    def replace(self, to_replace: Any, value: Any) -> Any:
        olds = to_replace if type(to_replace) is list else [to_replace]
        tests = [_apply("isnan", self) if _is_gap(old) else self == old for old in olds]
        found = tests[0]
        for test in tests[1:]:
            found = found | test
        _constant(value)
        return _apply("where", found, value, self)

    def named_as(self, other: _Symbolic) -> Any:
        return other.like(self.cells)


class _Series(_Labelled):
    is_flat = True

    def rename(self, name: str) -> "_Series":
        return _Series(self.cells, [name])

    def to_frame(self, name: str | None = None) -> "_Frame":
        return _Frame(self.cells, [name or self.names[0] or 0])


class _Frame(_Labelled):
    def __init__(self, cells: Sequence[_Cell], names: Sequence[Any] = ()) -> None:
        super().__init__(cells, names)
        if not len(set(names)) == len(names) == len(cells):
            _refuse("columns without names of their own")

    @property
    def columns(self) -> list[Any]:
        return list(self.names)

    def __getattr__(self, name: str) -> Any:
        is_column = name in self.names and not hasattr(pd.DataFrame, name)
        return self[name] if is_column else _refuse(f".{name}")

    def __getitem__(self, key: Any) -> Any:
        names = key if type(key) is list else [key]
        if not all(isinstance(name, str) for name in names):
            _refuse("some of the rows")
        cells = [self.cells[self.names.index(name)] for name in names]
        return (_Frame if type(key) is list else _Series)(cells, names)

    def __setitem__(self, name: str, column: Any) -> None:
        if not isinstance(name, str):
            _refuse("an assignment to other than one column")
        is_column = isinstance(column, _Symbolic) and len(column.cells) == 1
        own = dict(zip(self.names, self.cells, strict=True))
        own[name] = column.cells[0] if is_column else _constant(column)
        self.names, self.cells = list(own), list(own.values())

    def assign(self, **columns: Any) -> Any:
        frame = self.copy()
        for name, column in columns.items():
            frame[name] = column(frame) if callable(column) else column
        return frame

    def drop(self, labels: Any = None, *, axis: Any = 0, columns: Any = None) -> Any:
        dropped = labels if axis in (1, "columns") else columns
        if dropped is None or (labels is not None and columns is not None):
            _refuse("some of the rows")
        dropped = [dropped] if isinstance(dropped, str) else dropped
        return self[[name for name in self.names if name not in dropped]]


def _as_array(table: _Symbolic, dtype: Any = None) -> Any:
    array = (_Vector if table.is_flat else _Array)(table.cells)
    return array if dtype is None else array.astype(dtype)


def _side_by_side(tables: Sequence[_Symbolic], flat: bool = True) -> _Array:
    if not flat and any(each.is_flat for each in tables):
        _refuse("columns on top of each other")
    return _Array([cell for each in tables for cell in each.cells])


def _new_frame(data: Any, index: Any = _ROWS, columns: Any = None) -> _Frame:
    if type(data) is _Array and index is _ROWS and columns is not None:
        return _Frame(data.cells, columns)
    if type(data) is not dict or index is not _ROWS or columns is not None:
        _refuse("DataFrame, other than of a dict of columns, or of an array with their names")
    return _Frame([]).assign(**data)  # type: ignore[no-any-return]


def _concat(tables: Sequence[_Labelled], axis: Any = 0) -> _Frame:
    if axis not in (1, "columns"):
        _refuse("columns on top of each other")
    return _Frame(_side_by_side(tables).cells, [name for each in tables for name in each.names])


class _Library(SimpleNamespace):
    def __getattr__(self, name: str) -> Any:
        _refuse(f"{self.title}.{name}")


class _Stacker:
    __getitem__ = staticmethod(_side_by_side)


_UFUNCS = "add subtract multiply divide minimum maximum negative absolute square power isnan"
_NUMPY = {
    **{name: _method(name) for name in (*RISING, *_UFUNCS.split())},
    "abs": operator.abs,
    "clip": _clip,
    "where": lambda test, own, other: _as_array(_apply("where", test, own, other)),
    "asarray": _as_array,
    "array": _as_array,
    "column_stack": _side_by_side,
    "hstack": partial(_side_by_side, flat=False),
}
_CONSTANTS = {"nan": np.nan, "inf": np.inf, "pi": np.pi, "e": np.e, "newaxis": None}
_LIBRARIES = {
    "numpy": _Library(title="numpy", c_=_Stacker(), float64=float, **_NUMPY, **_CONSTANTS),
    "pandas": _Library(title="pandas", DataFrame=_new_frame, concat=_concat),
}
_STAND_INS: dict[int, Any] = {
    **{id(getattr(np, name)): own for name, own in _NUMPY.items()},
    id(np): _LIBRARIES["numpy"],
    id(pd): _LIBRARIES["pandas"],
}


def _admitted(thing: Any, callers: tuple[FunctionType, ...] = ()) -> Any:
    """What the function gets in place of something that it names."""
    if id(thing) in _STAND_INS:
        return _STAND_INS[id(thing)]
    if thing is None or type(thing) in (str, int, float, bool, np.float64, np.int64):
        return thing
    if type(thing) in (list, tuple):
        return type(thing)(_admitted(each, callers) for each in thing)
    if type(thing) is dict:
        return {key: _admitted(each, callers) for key, each in thing.items()}
    if type(thing) is partial:
        function, args, options = _admitted((thing.func, thing.args, thing.keywords), callers)
        return partial(function, *args, **options)
    if type(thing) is not FunctionType or thing in callers:
        _refuse(getattr(thing, "__name__", f"an object of the type {type(thing).__name__}"))
    return _confined(thing, partial(_admitted, callers=(*callers, thing)))


def _confined(function: FunctionType, admit: Callable[[Any], Any]) -> FunctionType:
    """A copy whose globals, closure and defaults are all admitted."""
    names: dict[str, Any] = {"__builtins__": {"__import__": _imported}}
    for instruction in _instructions(function.__code__):
        name = instruction.argval
        if instruction.opname in _REFUSED_CODE:
            _refuse(_REFUSED_CODE[instruction.opname])
        if instruction.opname in ("LOAD_ATTR", "LOAD_METHOD") and name.startswith("_"):
            _refuse(f".{name}")
        if instruction.opname == "LOAD_GLOBAL" and name not in names:
            if name in function.__globals__:
                names[name] = admit(function.__globals__[name])
            else:
                names[name] = (
                    getattr(builtins, name) if name in _BUILTINS.split() else _refuse(name)
                )
    closure = tuple(CellType(admit(each.cell_contents)) for each in function.__closure__ or ())
    copy = FunctionType(function.__code__, names, None, admit(function.__defaults__), closure)
    copy.__kwdefaults__ = admit(function.__kwdefaults__)
    return copy


def _imported(name: str, *_: Mapping[str, Any]) -> Any:
    return _LIBRARIES.get(name) or _refuse(name)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)
