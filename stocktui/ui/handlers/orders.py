"""Handlers that enter the account for which orders are planned, and save those orders."""

import re
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path

from stocktui.engine.core.errors import InputError
from stocktui.engine.data.watchlists import find_existing_path
from stocktui.engine.workflows.order_files import require_orders_path, write_orders
from stocktui.ui.app import StockApp
from stocktui.ui.dialogs.base import InputDialog
from stocktui.ui.handlers.tasks import launch_task
from stocktui.ui.state.account import AccountInput
from stocktui.ui.workers.tasks import BackgroundTask

_HOLDINGS_PROMPT = (
    "Your broker's export of positions, or a file of symbol,shares rows. Leave it empty for none."
)
_DATE_PROMPT = "Leave this empty for the next trading day's orders, or enter a past close such as 2024-02-08."


def enter_account(app: StockApp) -> None:
    """Prompt for a holdings file, the cash and the signal date, and then show their orders."""
    results = app.state.require_results()
    previous = app.state.account or AccountInput(None, results.config.capital, None)

    # Each result is an `AccountInput`, because a dialog's result of None means that it was cancelled.
    def prompt_for_cash(account: AccountInput) -> None:
        dialog = InputDialog(
            "Orders 2/3: cash",
            "The cash that is available for purchases.",
            lambda text: replace(account, cash=_parse_cash(text)),
            f"{account.cash:.2f}".removesuffix(".00"),
        )
        app.show_dialog(dialog, prompt_for_date)

    def prompt_for_date(account: AccountInput) -> None:
        dialog = InputDialog(
            "Orders 3/3: signal date",
            _DATE_PROMPT,
            lambda text: replace(account, signal_date=_parse_signal_date(text)),
            str(account.signal_date or ""),
        )
        app.show_dialog(dialog, show_orders)

    async def show_orders(account: AccountInput) -> None:
        app.journal_poller.is_following = False
        app.update_state(account=account)
        await app.main_screen.open_pane("backtest", "orders")

    dialog = InputDialog(
        "Orders 1/3: holdings",
        _HOLDINGS_PROMPT,
        lambda text: replace(previous, holdings_path=_parse_holdings_path(text)),
        str(previous.holdings_path or ""),
    )
    app.show_dialog(dialog, prompt_for_cash)


def _parse_holdings_path(text: str) -> Path | None:
    if not text:
        return None
    # A terminal quotes the path of a file that is dropped on it.
    path = find_existing_path(text) or find_existing_path(text.strip("'\""))
    if not (path and path.is_file()):
        raise InputError(f"There is no file {text}.")
    return path


def _parse_cash(text: str) -> float:
    """Parse an amount. A comma is accepted only as a thousands separator."""
    if not re.fullmatch(r"\d{1,12}(\.\d*)?|\d{1,3}(,\d{3}){1,3}(\.\d*)?", text):
        raise InputError(f"The cash must be an amount such as 250000 or 250,000.50; got {text!r}.")
    return float(text.replace(",", ""))


def _parse_signal_date(text: str) -> date | None:
    try:
        return date.fromisoformat(text.replace("/", "-")) if text else None
    except ValueError:
        raise InputError(f"The date must be such as 2024-02-08; got {text!r}.") from None


def save_orders(app: StockApp) -> None:
    """Prompt for a file name, and write the orders of the Orders view to it."""
    results, account = app.state.require_results(), app.state.require_account()

    def write_file(path: Path) -> Path:
        write_orders(results.run_directory, results.get_orders(account), path)
        return path

    def start_writing(path: Path) -> None:
        launch_task(
            app,
            BackgroundTask("Saving the orders"),
            partial(write_file, path),
            lambda path: app.show_message(f"Wrote {path.resolve()}"),
        )

    def parse_path(text: str) -> Path:
        require_orders_path(path := Path(text).expanduser(), account.holdings_path, "The file name")
        return path

    prompt = "A .csv or .json file. An existing file is replaced. Nothing is sent to a broker."
    app.show_dialog(InputDialog("Save the orders", prompt, parse_path, "orders.csv"), start_writing)
