"""Columns that spell a protected column in another way: its dummies, a flag, or a code.

They cannot stay as they are while it changes. In a short table any column may follow another by
chance, so that must be unlikely, or else the names must show the link.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import gammaln

from evenhand.ir.schema import Column, Columns, Flags, Integers, is_numeric, joint_codes

_LOG_CHANCE = math.log(0.01)
_MOST_SLIPS = 0.005
_MOST_SLIPS_OF_RARE = 0.1
_FIRST_ROWS = 2000
_PREFIX_END = re.compile(r"[\W_]|(?<=[a-z])(?=[A-Z0-9])")
_FILLERS = frozenset({"is", "has", "of", "code", "flag", "group", "id"})


@dataclass(frozen=True, eq=False)
class Recoding:
    """Inputs of a model that change together with some protected columns."""

    protected: Sequence[str]
    levels: pd.DataFrame
    """A column for each of those inputs, and a row for each way to set them all."""
    labels: Integers
    """For each level, a number that is equal where the protected values are."""
    is_complete: bool = True
    """False if a dummy stands for a value of which the other inputs' spelling is not known."""

    @property
    def lacks_baseline(self) -> bool:
        """Whether its inputs are dummies, and no level has them all unset."""
        flags = [_as_flags(cells) for _, cells in self.levels.items()]
        is_set = [own for own in flags if own is not None]
        return len(is_set) == len(flags) > 1 and bool((np.sum(is_set, axis=0) == 1).all())

    def with_baseline(self) -> "Recoding":
        """With a level for the value whose dummy was dropped."""
        zeros = pd.DataFrame(0, index=[0], columns=self.levels.columns).astype(self.levels.dtypes)
        levels = pd.concat([self.levels, zeros], ignore_index=True)
        return replace(self, levels=levels, labels=np.r_[self.labels, self.labels.max() + 1])


def find_recodings(
    table: pd.DataFrame, protected: Sequence[str], inputs: Sequence[str]
) -> list[Recoding]:
    """The sets of `inputs` that are tied to the protected columns. No two share a column."""
    blocks = [{name} for name in protected]

    def join(*names: str) -> None:
        met = [block for block in blocks if not block.isdisjoint(names)]
        blocks[:] = [*(block for block in blocks if block not in met), set(names).union(*met)]

    flags = {name: own for name in table if (own := _as_flags(table[name])) is not None}
    wanted = {*protected, *inputs, *flags}
    names = [name for name in table if name in wanted or _names_link(name, table, protected)]
    columns = Columns(table, names)
    sources = list(protected)
    for name in protected:
        finer = [each for each in names if each != name and _is_finer(columns[each], columns[name])]
        join(name, *finer, *(_other_dummies(name, flags) if name in flags else ()))
        sources += finer
    for name, other in combinations([name for name in protected if name in flags], 2):
        if _exclude(flags[name], flags[other]):
            join(name, other)
    for name in dict.fromkeys([*inputs, *protected]):
        others = [each for each in dict.fromkeys(sources) if each != name]
        found = [each for each in others if _recodes(columns[name], columns[each], name in flags)]
        if found := found or _joint_sources(name, protected, columns):
            join(name, *found)
    unset = [name for name in inputs if name in flags and not flags[name].any()]
    for name in unset:
        dummies = _other_dummies(name, flags)
        texts = [each for each in protected if not is_numeric(table[each]) and each not in flags]
        found = [each for block in blocks for each in block if each in dummies]
        # Where dummies are named by their values alone, any unset flag may be one more.
        bare = [each for each in texts if not flags.keys().isdisjoint(columns[each].values)]
        if found := found + bare + [each for each in texts if str(name).startswith(str(each))]:
            join(name, *found)
    return [
        _recoding(table, [name for name in protected if name in block], tied, unset, flags)
        for block in blocks
        if (tied := [name for name in inputs if name in block])
        and (len(tied) > 1 or tied[0] not in protected or tied[0] in unset)
    ]


def _recoding(
    table: pd.DataFrame,
    protected: Sequence[str],
    tied: Sequence[str],
    unset: Sequence[str],
    flags: Mapping[str, Flags],
) -> Recoding:
    """The levels that occur, and one for each dummy that is `unset` in every row."""
    rows, absent = table[list(tied)], [name for name in tied if name in unset]
    kept = np.flatnonzero(~rows.duplicated())
    levels, labels = rows.iloc[kept], _joint_codes(Columns(table, protected), protected)[kept]
    if not absent or not set(tied) <= {absent[0], *_other_dummies(absent[0], flags)}:
        return Recoding(protected, levels, labels, is_complete=not absent)
    more = pd.DataFrame([rows.columns == name for name in absent], columns=rows.columns)
    levels = pd.concat([levels, more.astype(rows.dtypes)], ignore_index=True)
    return Recoding(protected, levels, np.r_[labels, -1 - np.arange(len(absent))])


def _recodes(column: Column, source: Column, is_flag: bool) -> bool:
    """Whether `column` follows from `source`, wherever that is known."""
    name, known = str(column.values.name), source.values.notna().to_numpy()
    if is_flag and any(name == f"{source.values.name}_{each}" for each in source.values[:100]):
        return True
    codes, given = (each.codes[known[source.codes]] for each in (column, source))
    if _follows(codes, given):
        is_named = is_flag or not is_numeric(source.values)
        is_named = is_named and _are_named_alike(name, source.values)
        return is_named or _log_chance(codes, given) < _LOG_CHANCE
    if not 1 < len(column) <= len(source) <= math.isqrt(len(codes)):
        return False
    # A few slips, as in a column that was typed by hand, do not make it another column.
    counts = np.bincount(given * len(column) + codes, minlength=len(source) * len(column))
    slips = np.count_nonzero(counts.reshape(len(source), -1).argmax(axis=1)[given] != codes)
    rare = len(codes) - np.bincount(codes).max()
    return bool(0 < slips <= min(_MOST_SLIPS * len(codes), _MOST_SLIPS_OF_RARE * rare))


def _is_finer(column: Column, protected: Column) -> bool:
    """Whether the protected column is a flag or a binning that was made from `column`."""
    if len(column) <= len(protected) or not _follows(protected.codes, column.codes):
        return False
    is_repeated = 2 * len(column) <= len(column.codes)
    is_named = _are_named_alike(protected.values.name, column.values)
    if not is_numeric(column.values):
        return is_named and is_repeated
    by_value = _by_value(protected.codes, column.codes)
    is_binning = np.count_nonzero(np.diff(by_value)) <= len(protected)
    is_unlikely = _log_chance(protected.codes, column.codes) < _LOG_CHANCE
    return is_unlikely and sum([is_named, is_repeated, bool(is_binning)]) >= 2


def _joint_sources(name: str, protected: Sequence[str], columns: Columns) -> list[str]:
    """The fewest protected columns, if any, from which together a column follows."""

    def is_enough(sources: Sequence[str]) -> bool:
        own, joint = columns[name].codes, _joint_codes(columns, sources)
        return _follows(own, joint) and _log_chance(own, joint) < _LOG_CHANCE

    sources = [each for each in protected if each != name]
    if len(sources) < 2 or not is_enough(sources):
        return []
    for each in list(sources):
        if is_enough(rest := [other for other in sources if other != each]):
            sources = rest
    return sources


def _other_dummies(name: str, flags: Mapping[str, Flags]) -> list[str]:
    """The flags that are one-hot with this one: by a shared prefix, or as they cover every row."""
    apart = [each for each, own in flags.items() if own.any() and not (own & flags[name]).any()]
    is_cover = (np.sum([flags[each] for each in [name, *apart]], axis=0) == 1).all()
    if is_cover and _exclude(flags[name], ~flags[name]):
        return apart
    for prefix in _prefixes(name):
        family = [each for each in flags if prefix in _prefixes(each)]
        if len(family) > 1 and np.sum([flags[each] for each in family], axis=0).max() <= 1:
            return family
    return []


def _exclude(own: Flags, other: Flags) -> bool:
    """Whether no row has both, although chance would give several that do."""
    return not (own & other).any() and bool(own.sum() * other.mean() > -_LOG_CHANCE)


def _as_flags(cells: pd.Series) -> Flags | None:
    """Where it is 1, if it holds only 0 and 1."""
    if not (is_numeric(cells) or pd.api.types.is_bool_dtype(cells)):
        return None
    numbers = cells.to_numpy(dtype=float, na_value=0)
    return np.asarray(numbers == 1) if ((numbers == 0) | (numbers == 1)).all() else None


def _prefixes(name: object) -> list[str]:
    """What may stand before the value in `sex_F`, `sex=F`, `sex.F` or `sexF`, shortest first."""
    text = str(name)
    return [
        text[: end.start()] for end in _PREFIX_END.finditer(text) if _words(text[: end.start()])
    ]


def _words(text: object) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(text))
    return set(re.findall(r"[^\W_]+", spaced.casefold())) - _FILLERS


def _are_named_alike(name: object, values: pd.Series) -> bool:
    """Whether `name` holds the name of the column of these distinct values, or one of its texts."""
    texts = [values.name, *(each for each in values[:100] if isinstance(each, str))]
    return any(words and words <= _words(name) for words in map(_words, texts))


def _names_link(name: str, table: pd.DataFrame, protected: Sequence[str]) -> bool:
    """Whether a protected column may have been made from this one, which is not an input."""
    values = table[name][:_FIRST_ROWS].astype(str).drop_duplicates()
    return any(_are_named_alike(each, values) for each in protected)


def _joint_codes(columns: Columns, names: Sequence[str]) -> Integers:
    return joint_codes((columns[name].codes for name in names), 1)


def _by_value(codes: Integers, source: Integers) -> Integers:
    """For each code up to the greatest in `source`, the code beside it in one of its rows."""
    by_value = np.zeros(source.max() + 1, dtype=np.int64)
    by_value[source] = codes
    return by_value


def _follows(codes: Integers, source: Integers) -> bool:
    """Whether `codes` vary, but never between rows with the same `source`."""
    varies = len(codes) > 1 and np.ptp(codes) > 0
    return bool(varies and (_by_value(codes, source)[source] == codes).all())


def _log_chance(codes: Integers, source: Integers) -> float:
    """Bounds the chance that `codes`, shuffled, would follow from `source` as simply as they do."""
    by_value = _by_value(codes, source)
    counts, steps = np.bincount(codes), np.diff(by_value)
    groups, kinds, changes = len(by_value), np.count_nonzero(counts), np.count_nonzero(steps)
    places = gammaln(groups) - gammaln(changes + 1) - gammaln(groups - changes)
    patterns = min(
        groups * math.log(kinds), places + math.log(kinds) + changes * math.log(kinds - 1)
    )
    if (steps >= 0).all() or (steps <= 0).all():
        patterns = math.log(2)
    return float(patterns + gammaln(counts + 1).sum() - gammaln(len(codes) + 1))
