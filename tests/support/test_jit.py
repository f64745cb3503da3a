import pytest
from numba.core import caching

from evenhand.support.jit import compiled


def double(number):
    return 2 * number


def refuse(*_):
    raise OSError(28, "No space left on device")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))


def test_machine_code_is_kept_where_it_can_be():
    assert compiled(double)(2) == (again := compiled(double))(2) == 4
    assert sum(again.stats.cache_hits.values()) == 1


@pytest.mark.parametrize(
    ("owner", "step"),
    [
        (caching._CacheLocator, "ensure_cache_path"),
        (caching.IndexDataCacheFile, "save"),
        (caching.IndexDataCacheFile, "load"),
    ],
)
def test_it_runs_without_a_cache(monkeypatch, owner, step):
    monkeypatch.setattr(owner, step, refuse)
    assert compiled(double)(2) == 4
