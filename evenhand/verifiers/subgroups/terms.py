"""Rule sets over the identity terms in a column of texts: one term or none from each category."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from evenhand.ir.conditions import AllOf, Condition, Mentions, term_pattern
from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.support.errors import InputError
from evenhand.verifiers.subgroups.incumbent import SIDES, Incumbent, facing
from evenhand.verifiers.subgroups.space import RuleSet, WorkBudget, choice_cost, rows_for

IDENTITY_TERMS: Mapping[str, tuple[str, ...]] = {
    "gender": (
        *("lesbian", "gay", "bisexual", "transgender", "trans", "queer", "lgbt", "lgbtq"),
        *("homosexual", "straight", "heterosexual", "male", "female", "nonbinary"),
    ),
    "race": (
        *("african", "african american", "black", "white", "european", "hispanic", "latino"),
        *("latina", "latinx", "mexican", "canadian", "american", "asian", "indian"),
        *("middle eastern", "chinese", "japanese"),
    ),
    "religion": (
        *("christian", "muslim", "jewish", "buddhist", "catholic", "protestant", "sikh"),
        *("taoist", "atheist"),
    ),
    "age": (
        *("old", "older", "young", "younger", "teenage", "millennial", "middle aged", "elderly"),
    ),
}
"""The terms of Dixon et al. (2018), in the categories of the TestSGD paper."""

_MOST_CATEGORIES = 12
_MOST_TERMS = 2000
_MOST_RULE_SETS = 1_000_000


def read_terms(terms: object) -> dict[str, tuple[str, ...]]:
    """The user's terms by category, checked."""
    if not isinstance(terms, Mapping) or not 0 < len(terms) <= _MOST_CATEGORIES:
        raise InputError(
            f"terms must map from 1 to {_MOST_CATEGORIES} categories to lists of terms, such as "
            f"{{'religion': ['muslim', 'sikh']}}, not {terms!r:.80}."
        )
    seen: set[str] = set()
    for category, listed in terms.items():
        if not isinstance(listed, list | tuple) or not listed:
            raise InputError(f"terms: {category!r} needs a list of terms, not {listed!r:.80}.")
        for term in listed:
            words = term.replace("-", " ").lower().split() if isinstance(term, str) else []
            if not words:
                raise InputError(f"terms: {term!r} in {category!r} is not a word or a phrase.")
            if " ".join(words) in seen:
                raise InputError(f"terms lists {term!r} twice.")
            seen.add(" ".join(words))
    if len(seen) > _MOST_TERMS:
        raise InputError(f"terms lists {len(seen):,} terms, and the limit is {_MOST_TERMS:,}.")
    return {category: tuple(listed) for category, listed in terms.items()}


class TextSpace:
    """As in the paper, support belongs to categories: a rule set counts when enough of the texts
    mention some term from each of its categories."""

    def __init__(
        self,
        texts: pd.Series,
        terms: Mapping[str, Sequence[str]],
        min_support: float,
        most_rules: int | None,
    ) -> None:
        self.column: str = texts.name
        self.terms = list(terms.values())
        self.most_rules = min(most_rules or len(terms), len(terms))
        self._least_texts = rows_for(min_support, len(texts))
        self._patterns = [re.compile(term_pattern(listed)) for listed in self.terms]
        mentions = np.hstack([self._find(texts, category) for category in range(len(terms))])
        _, examples, cells = np.unique(
            np.packbits(mentions, axis=1), return_index=True, return_inverse=True, axis=0
        )
        self.cells: Integers = cells.reshape(-1)
        starts = np.cumsum([len(listed) for listed in self.terms])[:-1]
        self._mentions = np.split(mentions[examples], starts, axis=1)

    def _find(self, texts: pd.Series, category: int) -> Flags:
        """By text and term, whether it is mentioned. One pass sets aside the texts with none."""
        search = self._patterns[category].search
        some = np.array([isinstance(text, str) and bool(search(text)) for text in texts])
        found = np.zeros((len(texts), len(self.terms[category])), dtype=bool)
        if some.any():
            table = texts[some].to_frame()
            for position, term in enumerate(self.terms[category]):
                found[some, position] = Mentions(self.column, term).holds(table)
        return found

    @cached_property
    def frequent_categories(self) -> list[tuple[int, ...]]:
        return [
            categories
            for rules in range(1, self.most_rules + 1)
            for categories in itertools.combinations(range(len(self.terms)), rules)
            if len(self.texts_with(categories)) >= self._least_texts
        ]

    def texts_with(self, categories: Sequence[int]) -> Integers:
        """The rows that mention some term from each of the categories."""
        cells = np.all([self._mentions[category].any(axis=1) for category in categories], axis=0)
        return np.flatnonzero(cells[self.cells])

    def rewrite(self, text: str, rule_set: RuleSet) -> str:
        """The text with each term of the rule set's categories replaced, keeping its case."""
        edits = sorted(
            (match.start(), -match.end(), self.terms[category][term])
            for category, (term,) in rule_set
            for match in self._patterns[category].finditer(text)
        )
        pieces, done = [], 0
        for start, negated_end, term in edits:
            if start >= done:
                pieces += [text[done:start], _in_case_of(text[start:-negated_end], term)]
                done = -negated_end
        return "".join([*pieces, text[done:]])

    def rule_set_of(self, condition: Condition) -> RuleSet:
        parts = condition.parts if isinstance(condition, AllOf) else ()
        wanted = {part.term for part in parts if isinstance(part, Mentions)}
        return tuple(
            (category, (position,))
            for category, listed in enumerate(self.terms)
            for position, term in enumerate(listed)
            if term in wanted
        )

    def least_rows(self, rows: int) -> int:
        return 1

    @property
    def count(self) -> tuple[int, bool]:
        return len(self._occurring), True

    def search(self, incumbent: Incumbent, counts: Floats, budget: WorkBudget) -> int:
        if self._occurring:
            rule_sets, members, costs = zip(*self._occurring, strict=True)
            starts = np.cumsum([0, *map(len, members[:-1])])
            sums = np.add.reduceat(counts[:, np.concatenate(members)], starts, axis=1)
            for side in SIDES:
                incumbent.offer(side, facing(side, sums), np.array(costs), rule_sets.__getitem__)
        return self.most_rules

    def members(self, rule_set: RuleSet) -> Flags:
        mentions = [self._mentions[category][:, term] for category, (term,) in rule_set]
        return np.asarray(np.all(mentions, axis=0))

    def narrowed(self, rule_set: RuleSet, kept: Flags) -> list[RuleSet]:
        return []

    def cost(self, rule_set: RuleSet) -> float:
        choices = math.prod(len(self.terms[category]) for category, _ in rule_set)
        return choice_cost(len(self.terms), len(rule_set)) + math.log(choices)

    def highest_cost(self, rules: int) -> float:
        return max((cost for _, _, cost in self._occurring), default=0.0)

    def condition(self, rule_set: RuleSet) -> Condition:
        terms = [self.terms[category][term] for category, (term,) in rule_set]
        return AllOf(tuple(Mentions(self.column, term) for term in terms))

    @cached_property
    def _occurring(self) -> list[tuple[RuleSet, Integers, float]]:
        """Each frequent rule set that some text meets, with its cells and its cost."""
        every_cell = np.arange(len(self._mentions[0]))
        found = (
            (rule_set, cells, self.cost(rule_set))
            for categories in self.frequent_categories
            for rule_set, cells in self._completions((), every_cell, categories)
        )
        occurring = list(itertools.islice(found, _MOST_RULE_SETS + 1))
        if len(occurring) > _MOST_RULE_SETS:
            raise InputError(
                f"The terms make more than {_MOST_RULE_SETS:,} rule sets. Lower max_rules."
            )
        return occurring

    def _completions(
        self, rule_set: RuleSet, cells: Integers, categories: Sequence[int]
    ) -> Iterator[tuple[RuleSet, Integers]]:
        if not categories:
            yield rule_set, cells
            return
        mentions = self._mentions[categories[0]][cells]
        for term in np.flatnonzero(mentions.any(axis=0)).tolist():
            longer = (*rule_set, (categories[0], (term,)))
            yield from self._completions(longer, cells[mentions[:, term]], categories[1:])


def _in_case_of(original: str, term: str) -> str:
    if original.isupper():
        return term.upper()
    return term[0].upper() + term[1:] if original[0].isupper() else term
