from types import SimpleNamespace

import pytest

from evenhand.support import clock


@pytest.fixture
def fake_clock(monkeypatch):
    """Deadlines read its `now`, which moves only when the test moves it."""
    fake = SimpleNamespace(now=0.0, time=lambda: fake.now)
    monkeypatch.setattr(clock, "time", fake)
    monkeypatch.setattr(clock, "PAUSES", {})
    return fake
