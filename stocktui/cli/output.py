"""Write to the terminal or a pipe. Results go to stdout; progress and errors go to stderr."""

import io
import sys
from collections.abc import Iterable, Mapping, Sequence

from stocktui.engine.core.text import sanitize_text

# Wide enough that no table wraps in a pipe.
_PIPE_WIDTH = 1000


def configure_streams() -> None:
    """Make stdout write an escape sequence for a character outside its encoding, as stderr does."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def print_line(text: str = "") -> None:
    print(sanitize_text(text))


def print_error(text: str) -> None:
    print(sanitize_text(text), file=sys.stderr)


def print_json(document: Mapping[str, object]) -> None:
    # Imported here because the app starts through this module and needs no JSON for its first frame.
    import json

    print(json.dumps(document, allow_nan=False, indent=2))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], text_column_count: int = 1) -> None:
    """Print a table whose first `text_column_count` columns are left-aligned and the rest right-aligned."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, header in enumerate(headers):
        is_text = index < text_column_count
        table.add_column(Text(sanitize_text(header)), justify="left" if is_text else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(sanitize_text(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH)
    with console.capture() as capture:
        console.print(table)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))
