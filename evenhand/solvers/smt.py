"""Temporary re-exports, until the callers import from the new place."""

from typing import Any

from evenhand.solvers.feasibility.smt import SmtSearch, Term, all_of, any_of, negation

__all__ = ["Term", "all_of", "any_of", "negation"]


class Space(SmtSearch):
    def __init__(self, sizes: Any) -> None:
        super().__init__(sizes, ())

    def find(self, statement: Any, deadline: Any = None) -> dict[Any, int] | None:  # type: ignore[override]
        self.asserted.append(statement)
        return super().find(deadline)
