"""The private Textual names that `textual_internals` depends on still behave as it expects."""

import gc
import weakref

import pytest
from textual._styles_cache import StylesCache
from textual.color import Color

from stocktui.ui.textual_internals import CrashLoggingApp, clear_styles_cache


async def test_crash_is_logged_and_local_variables_are_not_printed(caplog, capsys):
    def raise_error():
        token = "-".join(["secret", "token"])
        raise ValueError(len(token))

    app = CrashLoggingApp()
    with pytest.raises(ValueError, match="12"):
        async with app.run_test() as pilot:
            app.call_later(raise_error)
            await pilot.pause()
    assert app.return_code == 1
    assert [record.exc_info[0] for record in caplog.records] == [ValueError]
    assert "secret-token" not in "".join([caplog.text, *capsys.readouterr()])


def test_clear_styles_cache_releases_cached_instances():
    cache = StylesCache()
    cache.get_inner_outer(Color(0, 0, 0), Color(1, 1, 1))
    reference = weakref.ref(cache)
    del cache
    gc.collect()
    assert reference() is not None
    clear_styles_cache()
    assert reference() is None
