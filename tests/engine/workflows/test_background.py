from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from stocktui.engine.workflows import background

CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW = 0x200, 0x8000000


@pytest.mark.parametrize(
    ("platform", "expected_flags"), [("win32", CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW), ("linux", 0)]
)
def test_the_process_does_not_share_the_console(monkeypatch, tmp_path, platform, expected_flags):
    popen = Mock()
    monkeypatch.setattr(background.subprocess, "Popen", popen)
    monkeypatch.setattr(background, "sys", SimpleNamespace(platform=platform, executable="python"))
    background.start_background_process("stocktui")
    assert popen.call_args.kwargs["creationflags"] == expected_flags
    assert popen.call_args.kwargs["start_new_session"]
