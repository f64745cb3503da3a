"""Where `api.certify` finds the driver."""

from evenhand.verifiers.common.driver import over_budgets

__all__ = ["over_budgets"]
