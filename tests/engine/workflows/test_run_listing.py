"""The run history."""

import shutil

import pytest

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.storage.integrity import DamagedFileError
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.storage.run_index import find_run
from stocktui.engine.workflows.repair import repair_files
from stocktui.engine.workflows.run_listing import list_run_entries
from tests.engine.storage.builders import build_stored_run


def get_statuses():
    return {entry.id: entry.status for entry in list_run_entries()}


def test_entries_are_newest_first_and_show_what_differs_from_the_parent():
    parent = build_stored_run(window=20)
    child = RunDirectory.create(parent.config.with_changes(seed=7), parent=parent.id)
    entries = list_run_entries()
    assert [(entry.id, entry.status) for entry in entries] == [(child.id, "queued"), (parent.id, "done")]
    assert entries[0].varied_settings == "seed=7"
    assert entries[1].scores == parent.summary()["leaderboard"][0]
    assert [entry.id for entry in list_run_entries(["QUEUED", "seed=7"])] == [child.id]


@pytest.mark.parametrize("content", ["", '{"format": 1, "id', "{}", "[]"])
def test_a_run_with_damaged_metadata_is_listed_as_damaged_until_it_is_repaired(content):
    run = RunDirectory.create(RunConfig.from_settings(sources="demo"))
    assert get_statuses() == {run.id: "queued"}
    (run.path / "run.json").write_text(content)
    assert get_statuses() == {run.id: "damaged"}
    repair_files(find_run(run.id))
    assert get_statuses() == {run.id: "queued"}


@pytest.mark.parametrize("directory_name", [None, "output"])
def test_a_run_without_readable_metadata_is_listed_and_can_be_deleted(tmp_path, directory_name):
    run = RunDirectory.create(RunConfig.from_settings(), directory_name and tmp_path / directory_name)
    shutil.rmtree(run.path / ".backup")
    (run.path / "run.json").write_text("{")
    (entry,) = list_run_entries()
    assert (entry.id, entry.status) == (run.id, "damaged")
    assert str(run.path / "run.json") in entry.error
    find_run(run.id).delete()
    assert not run.path.exists()
    assert list_run_entries() == []


def test_an_unrelated_directory_with_a_run_json_does_not_open(tmp_path):
    (tmp_path / "run.json").write_text("{}")
    with pytest.raises(DamagedFileError):
        find_run(tmp_path)
