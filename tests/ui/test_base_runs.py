"""Choosing a pretrained base run in the app, and the views of a run that started from one."""

from stocktui.engine import events
from stocktui.engine.core.prediction_schema import POOL
from stocktui.engine.core.pretrained_weights import PretrainedWeights
from stocktui.engine.storage import pretrained
from tests.ui.app_driver import start_app
from tests.ui.scripted_runs import ScriptedRun
from tests.ui.test_universe_views import build_universe_run

CUTOFF = "2017-11-15"


def build_base_run():
    run = build_universe_run()
    pretrained.save_fold_network(
        run.path / "folds" / POOL / "0", PretrainedWeights(CUTOFF, 1, 1, b"", b"", b"")
    )
    return run


async def open_source(driver, source):
    await driver.press("o")
    await driver.submit_line(source)
    await driver.wait_until(lambda: driver.app.state.draft_config.sources == (source,))


async def test_the_default_base_run_applies_to_stocks_and_not_to_universes_until_it_is_cleared():
    base_run = build_base_run()
    async with start_app() as driver:
        await driver.press("P")
        await driver.wait_for_text(f"{base_run.id} members.csv 14 {CUTOFF}")
        await driver.press("ctrl+s")
        await driver.wait_for_notification(f"The default base run is {base_run.id}")
        await open_source(driver, "demo:universe")
        assert driver.app.state.draft_config.pretrained is None
    async with start_app() as driver:
        await open_source(driver, "demo:sim1")
        assert driver.app.state.draft_config.pretrained == str(base_run.path)
        await driver.press("P")
        await driver.wait_for_text(f"{CUTOFF} default")
        await driver.press("down", "ctrl+s")
        await driver.wait_for_notification("The default base run is none")
        assert driver.app.state.draft_config.pretrained is None
    assert pretrained.get_default_reference() is None


async def test_the_settings_offer_the_base_runs():
    base_run = build_base_run()
    async with start_app() as driver:
        await driver.press("s")
        await driver.submit_line("pretrained")
        await driver.wait_for_text("Test after")
        await driver.press("enter")
        await driver.wait_for_text(f"pretrained {base_run.id} was none")
        await driver.press("ctrl+s")
        assert driver.app.state.draft_config.pretrained == base_run.id
    assert pretrained.get_default_reference() is None


async def test_the_training_pane_names_the_base_run_and_each_outcome_of_fine_tuning():
    base_run = build_base_run()
    with ScriptedRun(pretrained=base_run.id).start_run() as script:
        pretrained.copy_base(script.run_directory)
        script.load_bars()
        for fold, (gain, kept) in enumerate([(0.02, True), (-0.01, False)]):
            script.emit_events(events.FineTuned(script.symbols[0], fold, "lstm-tcn", CUTOFF, gain, kept))
        script.finish_run()
    base_run.delete()
    async with start_app(script.run_directory) as driver:
        await driver.press("3")
        assert "· pretrained" in driver.normalized_text
        assert f"run {base_run.id}, on 14 symbols. Fine-tuning was kept in 1 of 2" in driver.normalized_text
        assert f"{CUTOFF} kept -0.0200 2 2018-01-02 {CUTOFF} discarded +0.0100" in driver.normalized_text
