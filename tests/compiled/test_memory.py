import sys

import jax
import pytest

from jaxdta.compiled import memory


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits the memory maps")
@pytest.mark.parametrize("most, drops", [(10**9, 0), (10, 1)])
def test_compiled_code_is_dropped_once_when_there_is_too_much(monkeypatch, most, drops):
    calls = []
    monkeypatch.setattr(jax, "clear_caches", lambda: calls.append(1))
    monkeypatch.setattr(memory, "_MOST_MAPS", most)
    jax.jit(lambda: 1)()
    memory.make_room()
    memory.make_room()
    assert len(calls) == drops
