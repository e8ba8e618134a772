"""The list of the universe runs from which a stock's networks can start."""

from collections.abc import Iterable, Sequence
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.widget import Widget

from stocktui.engine.storage.pretrained import BaseRunInfo
from stocktui.ui.dialogs.picker import ListDialog, filter_rows
from stocktui.ui.widgets.item_bar import Notice
from stocktui.ui.widgets.table_model import BLANK_CELL, Cell, Column, TableModel

_COLUMNS = (Column("Base run"), Column("Universe"), Column("Symbols", ",d"), Column("Test after"), Column(""))
_NO_BASE_KEY = "none"
_EXPLANATION = (
    "One stock has too few rows to train a network well. Its network can start from one that a universe run "
    "trained, even if that universe never held the stock."
)
_NO_RUNS_TEXT = "No run has such a network yet. Train a universe first, such as universe:csi300."


class BaseRunChoice(NamedTuple):
    """`run_id` is None for training from scratch. If `is_default`, the choice is to become the default."""

    run_id: str | None
    is_default: bool


class BaseRunPicker(ListDialog[BaseRunChoice]):
    """Lists `base_runs`, and then a row for none. `has_default` is whether a default base run is set."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+s", "make_default")]

    def __init__(self, base_runs: Sequence[BaseRunInfo], has_default: bool) -> None:
        buttons = {"enter": "use", "ctrl+s": "use and make it the default", "escape": "back"}
        super().__init__("Start from a pretrained run", buttons, "Type to search")
        default_cell = Cell("default", "accent")
        rows: list[list[object]] = [
            [
                run["name"] or run["id"],
                run["universe"],
                run["symbols"],
                run["first_cutoff"],
                default_cell if run["is_default"] else "",
            ]
            for run in base_runs
        ]
        notes = [
            f"Run {run['id']}. The test must start after {run['first_cutoff']}. "
            f"The newest network has learnt from returns up to {run['last_cutoff']}."
            for run in base_runs
        ]
        self._model = TableModel(
            _COLUMNS,
            [*rows, [_NO_BASE_KEY, "", BLANK_CELL, "", "" if has_default else default_cell]],
            [*(run["id"] for run in base_runs), _NO_BASE_KEY],
            [*notes, "Train from scratch. Making this the default clears the default base run."],
        )
        self._notice = Notice()
        self._notice.set_paragraphs(Text(_EXPLANATION), Text("" if base_runs else _NO_RUNS_TEXT, "warning"))

    def compose_body(self) -> Iterable[Widget]:
        return self._notice, *super().compose_body()

    def build_rows(self, query: str) -> TableModel | str:
        matches = filter_rows(self._model, query)
        return matches if matches.rows else "No matches."

    def select_row(self, key: str | None, is_default: bool = False) -> None:
        if key is not None:
            self.submit_result(BaseRunChoice(None if key == _NO_BASE_KEY else key, is_default))

    def action_make_default(self) -> None:
        self.sync_rows()
        self.select_row(self.table.selected_key, is_default=True)
