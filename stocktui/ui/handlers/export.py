"""Handlers that export results to files or to the clipboard."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import RenderableType

from stocktui.engine.core.errors import InputError
from stocktui.engine.storage.pretrained import format_command_line
from stocktui.ui.app import StockApp
from stocktui.ui.dialogs.base import DocumentDialog, InputDialog
from stocktui.ui.handlers.tasks import launch_task
from stocktui.ui.panes.renderables import build_heading
from stocktui.ui.widgets.document_view import Document
from stocktui.ui.worker_process.messages import WorkerCall
from stocktui.ui.workers.tasks import BackgroundTask

if TYPE_CHECKING:
    from stocktui.engine.reporting.order_result import OrdersResult

EXPORT_MESSAGE_SECONDS = 10


def export_results(app: StockApp) -> None:
    """Prompt for an output directory and export the displayed results to it."""
    results, account = app.state.require_results(), app.state.account

    def plan_orders() -> OrdersResult | None:
        # The Orders view explains why an account has no orders, and the rest can still be exported.
        with suppress(InputError):
            return results.get_orders(account) if account else None
        return None

    def start_export(output_directory: Path) -> None:
        def write_files(orders: OrdersResult | None) -> None:
            call = WorkerCall(
                "engine.workflows.export:export_run",
                results.run_directory,
                output_directory,
                config=results.config,
                orders=orders,
            )
            launch_task(app, BackgroundTask("Exporting"), call, report_files)

        def report_files(paths: list[Path]) -> None:
            message = f"Wrote {len(paths)} files in {output_directory.resolve()}. Start with report.html."
            app.show_message(message, seconds=EXPORT_MESSAGE_SECONDS)

        launch_task(app, BackgroundTask("Exporting"), plan_orders, write_files)

    prompt = "The output directory for the CSV files, the JSON file and the HTML report."
    default_directory = f"stocktui-{results.run_directory.id}"
    app.show_dialog(InputDialog("Export", prompt, _parse_directory, default_directory), start_export)


def _parse_directory(input_text: str) -> Path:
    if not input_text:
        raise InputError("The output directory is empty. Enter a path.")
    return Path(input_text).expanduser()


def show_config(app: StockApp) -> None:
    """Show the displayed config as a command line and as TOML, with a key to copy each."""
    command_line, toml_text = format_command_line(app.state.config), app.state.config.to_toml()
    blocks: list[RenderableType] = [
        build_heading("Command line"),
        command_line,
        "",
        build_heading("TOML"),
        *toml_text.splitlines(),
    ]
    text_by_key = {"y": command_line, "t": toml_text}
    dialog = DocumentDialog("Config", Document(blocks), {"y": "copy the command", "t": "copy the TOML"})
    app.show_dialog(dialog, lambda key: _copy_text(app, text_by_key[key]))


def copy_panel(app: StockApp) -> None:
    _copy_text(app, app.main_screen.panel.to_plain_text())


def _copy_text(app: StockApp, text: str) -> None:
    app.copy_to_clipboard(text)
    app.show_message("Sent to the terminal's clipboard.")
