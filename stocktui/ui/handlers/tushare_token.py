"""The handler that prompts for a Tushare token."""

from collections.abc import Callable

from stocktui.engine.data.vendors.tushare_token import save_token
from stocktui.ui.app import StockApp
from stocktui.ui.dialogs.base import InputDialog


def prompt_for_token(app: StockApp, reason: str = "", on_saved: Callable[[], object] | None = None) -> None:
    """Show `reason` above a masked input, save the token, and then call `on_saved`."""

    def submit_token(token: str) -> bool:
        save_token(token)
        return True

    prompt = f"{reason}\n\nPaste your Tushare token. It is stored in a file that only you can read.".strip()
    app.show_dialog(
        InputDialog("Tushare token", prompt, submit_token, secret=True),
        lambda _: on_saved() if on_saved else app.show_message("Token saved."),
    )
