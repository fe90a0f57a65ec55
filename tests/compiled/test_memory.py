import sys

import jax
import pytest

from jaxdta.compiled import memory


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits the memory maps")
def test_compiled_code_is_dropped_only_when_there_is_too_much(monkeypatch):
    calls = []
    monkeypatch.setattr(jax, "clear_caches", lambda: calls.append(memory._MOST_MAPS))
    for most in (10**9, 10):
        monkeypatch.setattr(memory, "_MOST_MAPS", most)
        memory.make_room()
    assert calls == [10]
