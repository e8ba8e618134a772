"""The dialog base class, a single-line input, and the choice, input and document dialogs."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Input

from stocktui.engine.core.errors import InputError
from stocktui.ui.styles import to_single_line
from stocktui.ui.textual_internals import clear_styles_cache
from stocktui.ui.widgets.document_view import Document, DocumentView
from stocktui.ui.widgets.item_bar import BarItem, ItemBar, Notice


class Dialog[T](ModalScreen[T | None]):
    """A framed modal dialog that returns a `T`, or None if it is cancelled.

    `buttons` maps keys to button labels. Clicking a button simulates its key.
    """

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,ctrl+c", "cancel_dialog", priority=True)]

    def __init__(self, title: str, buttons: Mapping[str, str]) -> None:
        super().__init__()
        self._heading = title
        self._button_bar = ItemBar()
        self.set_buttons(buttons)

    def set_buttons(self, buttons: Mapping[str, str]) -> None:
        self._button_bar.set_items(
            [],
            [
                BarItem(Text.assemble((f" {key} ", "accent"), f"{label} "), f"app.simulate_key({key!r})")
                for key, label in buttons.items()
            ],
        )

    def compose_body(self) -> Iterable[Widget]:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        frame = Vertical(*self.compose_body(), self._button_bar, classes="frame")
        frame.border_title = Content(to_single_line(self._heading))
        yield frame

    def on_unmount(self) -> None:
        clear_styles_cache()

    def submit_result(self, result: T | None) -> None:
        if self.is_active:
            self.dismiss(result)

    def action_cancel_dialog(self) -> None:
        self.submit_result(None)


class LineInput(Input):
    """A single-line input that calls `on_submit` on Enter."""

    def __init__(self, on_submit: Callable[[], None], value: str = "", **options: Any) -> None:
        super().__init__(to_single_line(value), **options)
        self.cursor_blink = False
        self._on_submit = on_submit

    async def on_key(self, event: events.Key) -> None:
        # Over a slow connection, keys arrive in bursts. Textual would insert all the characters before it
        # resolves any binding, so bindings are run here to preserve the order.
        if not event.is_printable and (active_binding := self.screen.active_bindings.get(event.key)):
            event.stop()
            await self.app.run_action(active_binding.binding.action, active_binding.node)

    def on_paste(self, event: events.Paste) -> None:
        # Join the lines, because Textual would keep only the first.
        event.text = " ".join(event.text.strip("\r\n").splitlines())

    async def action_submit(self) -> None:
        self._on_submit()


class ChoiceDialog(Dialog[str]):
    """A question. `choices` maps keys to button labels, and the result is the pressed key."""

    def __init__(self, title: str, text: str, choices: Mapping[str, str], cancel_label: str = "back") -> None:
        super().__init__(title, {**choices, "escape": cancel_label})
        self._text = text
        self._choices = choices

    def compose_body(self) -> Iterable[Widget]:
        notice = Notice()
        notice.set_paragraphs(Text(self._text))
        yield notice

    def on_key(self, event: events.Key) -> None:
        if event.key in self._choices:
            event.stop()
            self.submit_result(event.key)


class InputDialog[T](Dialog[T]):
    """A prompt for one line, whose result is `parse(line)`.

    If `parse` raises `InputError`, the dialog shows the message and stays open. `value` is the initial
    text, and `secret` masks the input.
    """

    def __init__(
        self, title: str, text: str, parse: Callable[[str], T], value: str = "", secret: bool = False
    ) -> None:
        super().__init__(title, {"enter": "OK", "escape": "back"})
        self._text = Text(text)
        self._parse = parse
        self._notice = Notice()
        self._input = LineInput(self._submit_input, value, password=secret)

    def compose_body(self) -> Iterable[Widget]:
        self._notice.set_paragraphs(self._text)
        return self._notice, self._input

    def _submit_input(self) -> None:
        try:
            self.submit_result(self._parse(self._input.value.strip()))
        except InputError as error:
            self._notice.set_paragraphs(self._text, Text(str(error), "error"))


class DocumentDialog(Dialog[str]):
    """A scrollable document. `choices` maps keys to button labels, and the result is the pressed key."""

    DEFAULT_CLASSES = "tall"
    _CLOSE_KEYS = ("q", "question_mark", "f1")

    def __init__(self, title: str, document: Document, choices: Mapping[str, str]) -> None:
        super().__init__(title, {**choices, "escape": "close"})
        self._document = document
        self._choices = choices

    def compose_body(self) -> Iterable[Widget]:
        document_view = DocumentView()
        document_view.set_content(self._document)
        yield document_view

    def on_key(self, event: events.Key) -> None:
        if event.key in self._choices or event.key in self._CLOSE_KEYS:
            event.stop()
            self.submit_result(event.key if event.key in self._choices else None)
