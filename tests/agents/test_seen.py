import pytest

from hydrad.agents.interface.seen import SeenIds


@pytest.mark.parametrize("count", [3, 129, 5000])
def test_each_id_is_new_once_also_after_it_was_stored(count):
    seen, names = SeenIds(), [f"row-{number}" for number in range(count)]
    assert all(map(seen.add, names))
    stored = seen.take_unsaved()
    seen.mark_all_unsaved()
    for again in seen, SeenIds(stored), SeenIds(seen.take_unsaved()):
        assert again.add("one more")
        assert not any(map(again.add, names))
