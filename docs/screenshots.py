"""Generate the SVG files in docs/screenshots/ from real runs on the demo data.

Usage: .venv/bin/python docs/screenshots.py
"""

import asyncio
import html
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from textual.pilot import Pilot

from stocktui.engine.config.run_config import RunConfig
from stocktui.ui.app import StockApp

OUTPUT_DIRECTORY = Path(__file__).parent / "screenshots"
TERMINAL_SIZE = (132, 38)
POLL_INTERVAL_SECONDS = 0.1
MIN_PLOTTED_EPOCHS = 4
FACTORS = (
    "pv = Corr($close, Log($volume+1), 10)",
    "reversal = 1 - $close/Ref($close, 5)",
    "quiet = -$volume/Mean($volume, 20)",
)

# Lengths in the units of the exported SVG.
CELL_WIDTH = 12.2
DOT_SIZE = 4
DOT_SPACING = 6
DOT_LEFT_MARGIN = 1
TOP_DOT_HEIGHT = 17
# The (column, row) of the dot that each of a braille character's eight bits sets.
BRAILLE_DOT_POSITIONS = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3)]
BRAILLE_TEXT_PATTERN = re.compile(
    r'<text class="(?P<style>[^"]+)" x="(?P<x>[\d.]+)" y="(?P<y>[\d.]+)"[^>]*>'
    r"(?P<text>[^<]*[⠀-⣿][^<]*)</text>"
)


def build_braille_path(character: str, left: float, baseline: float) -> str:
    """Return SVG path commands that draw each dot of the braille `character` as a square."""
    commands = []
    for bit, (column, row) in enumerate(BRAILLE_DOT_POSITIONS):
        if ord(character) >> bit & 1:
            x = left + DOT_LEFT_MARGIN + DOT_SPACING * column
            y = baseline - TOP_DOT_HEIGHT + DOT_SPACING * row
            commands.append(f"M{x:.0f} {y:.0f}h{DOT_SIZE}v{DOT_SIZE}h-{DOT_SIZE}z")
    return "".join(commands)


def convert_braille_text(match: re.Match[str]) -> str:
    """Return a path for the braille in a matched text element, and an element for each other character."""
    style, baseline = match["style"], float(match["y"])
    path_data, text_elements = "", ""
    for index, character in enumerate(html.unescape(match["text"])):
        x = float(match["x"]) + index * CELL_WIDTH
        if "⠀" <= character <= "⣿":
            path_data += build_braille_path(character, x, baseline)
        elif not character.isspace():
            text_elements += (
                f'<text class="{style}" x="{x:.1f}" y="{baseline}">{html.escape(character)}</text>'
            )
    return f'<path class="{style}" d="{path_data}"/>{text_elements}'


def make_svg_portable(svg: str) -> str:
    """Remove the web font and convert braille to paths, so that charts render alike in every viewer."""
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    svg = BRAILLE_TEXT_PATTERN.sub(convert_braille_text, svg)
    return svg.replace("<svg ", '<svg xml:space="preserve" ', 1)


def save_screenshot(app: StockApp, name: str) -> None:
    svg = make_svg_portable(app.export_screenshot(title="stocktui"))
    (OUTPUT_DIRECTORY / f"{name}.svg").write_text(svg, "utf-8")


async def wait_until(
    pilot: Pilot[str], app: StockApp, condition: Callable[[], object] = lambda: True
) -> None:
    """Wait until `condition()` is true and every panel is rendered. Exit if the app reports an error."""
    manager = app.worker_manager
    workers = (manager.content_worker, manager.slow_content_worker, manager.render_worker)
    while True:
        await pilot.pause(POLL_INTERVAL_SECONDS)
        if app.state.error:
            raise SystemExit(app.state.error)
        if condition() and not any(worker.is_busy for worker in workers):
            await pilot.pause()
            return


def has_training_charts(app: StockApp) -> bool:
    """Return whether the Training pane has cascade layers and a loss curve to show."""
    if not app.state.run:
        return False
    history = app.state.require_training_history()
    return bool(history.cascade_layers) and len(history.get_loss_curve(None, "")) >= MIN_PLOTTED_EPOCHS


async def capture_screen(pilot: Pilot[str], app: StockApp, name: str, *keys: str) -> None:
    """Press `keys`, wait for the work that they start, and save the screen as `name`."""
    await pilot.press(*keys)
    await wait_until(pilot, app, lambda: app.state.results and not app.is_busy and app.journal_poller.is_idle)
    await wait_until(pilot, app)
    save_screenshot(app, name)


async def capture_universe() -> None:
    app = StockApp(RunConfig.from_settings(sources="demo:universe", preset="quick"))
    async with app.run_test(size=TERMINAL_SIZE) as pilot:
        await capture_screen(pilot, app, "ranking")
        await capture_screen(pilot, app, "backtest", "7")
        for text in FACTORS:
            await pilot.press("i", *text, "enter")
            await wait_until(pilot, app, lambda: not app.is_busy)
        await capture_screen(pilot, app, "factor")
        await capture_screen(pilot, app, "comparison", "t", "w", *"models=linear", "enter", "enter")


async def capture_stock() -> None:
    app = StockApp(RunConfig.from_settings(sources="demo"))
    async with app.run_test(size=TERMINAL_SIZE) as pilot:
        await wait_until(pilot, app, lambda: has_training_charts(app) or app.state.results)
        save_screenshot(app, "training")
        await wait_until(pilot, app, lambda: app.main_screen.pane.name == "charts")
        await wait_until(pilot, app)
        await capture_screen(pilot, app, "charts", *["left"] * 5)


def main() -> None:
    with tempfile.TemporaryDirectory() as home_directory:
        os.environ["STOCKTUI_HOME"] = home_directory
        os.environ.pop("NO_COLOR", None)
        OUTPUT_DIRECTORY.mkdir(exist_ok=True)
        asyncio.run(capture_stock())
        asyncio.run(capture_universe())


if __name__ == "__main__":
    main()
