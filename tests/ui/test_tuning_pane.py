"""A search in the app."""

from stocktui.engine.storage.experiment_directory import list_experiments
from tests.ui.app_driver import start_app


async def test_a_search_is_started_displayed_and_reopened(stock):
    async with start_app(size=(160, 48), preset="quick", models="linear", sources=(str(stock),)) as driver:
        await driver.wait_for_text("Verdict close:")
        await driver.wait_until_idle()
        await driver.press("G")
        await driver.submit_line("trials=many")
        await driver.wait_until(lambda: driver.app.screen is not driver.app.main_screen)
        await driver.wait_for_text("trials must be a number")
        await driver.submit_line("trials=3 linear.penalty_scale=0.01..100:log")
        await driver.wait_for_text("Probability of backtest overfitting")
        await driver.wait_for_text("linear.penalty_scale 100%")
        assert driver.app.state.run.run_directory.metadata["name"].startswith("best")
    (experiment,) = list_experiments()
    async with start_app() as driver:
        await driver.press("X")
        await driver.wait_for_text(experiment.id)
        await driver.press("enter")
        await driver.wait_for_text("Probability of backtest overfitting")
        await driver.press("V")
        await driver.wait_for_text("done · 3 of 3 · best on validation days")
        assert driver.panel.selected_key == "2"
