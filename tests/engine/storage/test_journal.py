"""The event journal."""

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.events import Note
from stocktui.engine.storage.journal import JournalWriter
from stocktui.engine.storage.run_directory import RunDirectory


def test_journal_reader_skips_an_unterminated_line():
    run = RunDirectory.create(RunConfig.from_settings())
    reader = run.open_journal()
    run.journal_path.write_text(Note("one").to_json() + '\n{"event": "No')
    assert [event.text for event in reader.read()] == ["one"]
    writer = JournalWriter(run.journal_path)
    writer.write(Note("two"))
    writer.close()
    assert [event.text for event in reader.read()] == ["two"]
