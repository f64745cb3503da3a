"""Prove, or refute with evidence, that a model is fair and survives biased training data."""

# Names load on first use, so that `evenhand --help` does not import scikit-learn.
# They are listed in __init__.pyi, where editors and type checkers see them too.
import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
