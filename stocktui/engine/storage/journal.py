"""A run's event journal in JSON Lines format. Writers never block on readers."""

import threading
from pathlib import Path

from stocktui.engine.events import Event, decode_events


class JournalWriter:
    """Appends events to a journal. It is thread-safe."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("ab", buffering=0)
        self._lock = threading.Lock()
        # A killed process or a full disk may have left an unterminated line.
        if self._file.tell():
            self._file.write(b"\n")

    def write(self, event: Event) -> None:
        line = f"{event.to_json()}\n".encode()
        with self._lock:
            # On a nearly full disk, an unbuffered write stores a part of the line and raises no error.
            while line:
                line = line[self._file.write(line) :]

    def close(self) -> None:
        self._file.close()


class JournalReader:
    """Reads a journal incrementally while it is being written."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0

    def read(self, max_bytes: int = -1) -> list[Event]:
        """Return the events written since the last call, up to the first line end after `max_bytes`."""
        try:
            with self._path.open("rb") as file:
                file.seek(self._offset)
                lines = file.readlines(max_bytes)
        except FileNotFoundError:
            return []
        complete_lines = [line for line in lines if line.endswith(b"\n")]
        self._offset += sum(map(len, complete_lines))
        return decode_events(complete_lines)
