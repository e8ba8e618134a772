import gc
import threading
import weakref

import pytest

import stocktui
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.events import BlendWeights, Selected, StageDone, ignore_event
from stocktui.engine.features.feature_table import build_feature_table
from stocktui.engine.model_selection.walk_forward import plan_folds
from stocktui.engine.training.fold_job import FoldJob
from tests.engine.helpers import SMALL_MODEL_SETTINGS, simulate_market


def build_job(directory, thread_count):
    config = RunConfig.from_settings(**SMALL_MODEL_SETTINGS, models="rf,blend", features="return_1,gap")
    table = build_feature_table(stocktui.load(simulate_market(400)), config)
    fold = plan_folds(table.row_metadata, config, "SIM")[-1]
    return FoldJob("SIM", table, fold, config, directory, thread_count)


@pytest.mark.parametrize("thread_count", [1, 2])
def test_a_finished_job_releases_its_table_without_garbage_collection(tmp_path, thread_count):
    job = build_job(tmp_path, thread_count)
    table_reference = weakref.ref(job.table)
    gc.disable()
    try:
        job.run(ignore_event, threading.Event())
        del job
        assert table_reference() is None
    finally:
        gc.enable()


def test_each_stage_reports_once_under_its_name_and_a_checkpoint_replays_its_events(tmp_path):
    job = build_job(tmp_path, thread_count=2)
    for is_reused in (False, True):
        events = []
        job.run(events.append, threading.Event())
        reports = [
            (type(event), event.stage) for event in events if isinstance(event, Selected | BlendWeights)
        ]
        assert reports == [(Selected, "selection"), (BlendWeights, "blend")]
        assert {event.reused for event in events if isinstance(event, StageDone)} == {is_reused}
