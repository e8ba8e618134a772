"""Background processes, which outlive the terminal."""

import os
import subprocess
import sys
import threading

from stocktui.engine.models.external import ALLOWED_MODELS_VARIABLE, list_allowed_paths
from stocktui.engine.storage.run_directory import RunDirectory

# Windows ignores start_new_session. With these flags the process gets a hidden console of its own, which
# neither the closing of the parent's console nor its Ctrl+C reaches.
_CREATE_NEW_PROCESS_GROUP = 0x00000200
_CREATE_NO_WINDOW = 0x08000000


def start_background_run(run: RunDirectory) -> None:
    """Resume the run or experiment `run` in a background process, once no other process is training it."""
    run.mark_queued()
    process = start_background_process("stocktui", "resume", "--wait", str(run.path))
    threading.Thread(target=process.wait, daemon=True).start()


def start_background_process(
    module_name: str, *arguments: str, use_pipes: bool = False
) -> subprocess.Popen[bytes]:
    """Run `module_name` in a new interpreter and session, which may import the same models as this process.

    With `use_pipes`, its stdin and stdout are pipes and its stderr is inherited. Otherwise it has no streams.
    """
    stream = subprocess.PIPE if use_pipes else subprocess.DEVNULL
    return subprocess.Popen(
        # -P: a directory named stocktui in the working directory must not shadow this package.
        [sys.executable, "-P", "-m", module_name, *arguments],
        env={**os.environ, ALLOWED_MODELS_VARIABLE: ",".join(list_allowed_paths())},
        stdin=stream,
        stdout=stream,
        stderr=None if use_pipes else subprocess.DEVNULL,
        start_new_session=True,
        creationflags=_CREATE_NEW_PROCESS_GROUP | _CREATE_NO_WINDOW if sys.platform == "win32" else 0,
    )
