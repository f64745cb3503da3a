"""Text that people write: conditions, bias, programs and formulas. None is executed."""
