"""A Rich renderable that wraps a list of short texts between items only."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text


@dataclass(frozen=True)
class WrappedText:
    """`items` joined by `separator`, or by `compact_separator` if that makes them fit on one line.

    If `is_single_line`, the items that do not fit the first line are omitted.
    """

    items: Sequence[Text]
    separator: str = "  "
    compact_separator: str = " "
    is_single_line: bool = False

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        compact_line = Text(self.compact_separator).join(self.items)
        if compact_line.cell_len <= options.max_width < Text(self.separator).join(self.items).cell_len:
            yield compact_line
            return
        line = Text()
        for item in self.items:
            if line and line.cell_len + len(self.separator) + item.cell_len > options.max_width:
                if self.is_single_line:
                    break
                yield line
                line = Text()
            if line:
                line.append(self.separator, "muted")
            line.append(item)
        yield line
