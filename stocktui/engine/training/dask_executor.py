"""Execution of fold jobs on dask.distributed. Workers need no file system in common with the client."""

import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core import paths
from stocktui.engine.core.concurrency import POLL_INTERVAL_SECONDS
from stocktui.engine.core.errors import InputError, StocktuiError
from stocktui.engine.core.hashing import compute_engine_digest
from stocktui.engine.events import Emit, Event, Note
from stocktui.engine.features.feature_table import FeatureTable
from stocktui.engine.model_selection.walk_forward import Fold
from stocktui.engine.models.external import allow_models
from stocktui.engine.storage.checkpoints import trim_cache
from stocktui.engine.training.fold_job import FoldJob
from stocktui.engine.training.local_executor import JobExecutor

try:
    import distributed
except ImportError:
    raise InputError(
        "A scheduler needs Dask. In the clone, run: .venv-uv/bin/uv sync --inexact --extra cluster"
    ) from None

type FileContents = dict[str, bytes]

_CONNECT_TIMEOUT_SECONDS = 10
_CANCEL_POLL_INTERVAL_SECONDS = 0.25
_MIN_CAPACITY = 8


@contextmanager
def open_dask_executor(address: str, emit: Emit) -> Iterator[JobExecutor]:
    """Connect to the scheduler at `address`. On exit, cancel the jobs that are still running."""
    try:
        client = distributed.Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`."
        ) from error
    with client:
        job_client = _DaskJobClient(client, emit)
        thread_count = sum(client.nthreads().values())
        emit(
            Note(
                f"The scheduler has {thread_count} worker threads."
                if thread_count
                else "Waiting for a `dask worker`."
            )
        )
        try:
            # Submit twice as many jobs as can run, so that no worker waits for a table's transfer.
            yield JobExecutor(job_client.submit, max(2 * thread_count, _MIN_CAPACITY))
        finally:
            job_client.closed.set()
            with suppress(OSError):
                distributed.Event(job_client.topic, client).set()


class _DaskJobClient:
    """Submits jobs to the cluster, emits their events and saves their checkpoints locally."""

    def __init__(self, client: Any, emit: Emit) -> None:
        self.client = client
        self.emit = emit
        self.topic = f"stocktui-{uuid.uuid4().hex}"
        self._seen_event_hashes: set[int] = set()
        self._lock = threading.Lock()
        self._submitted_table: tuple[FeatureTable, Any] | None = None
        self.closed = threading.Event()
        client.subscribe_topic(self.topic, lambda message: self._emit_once(message[1]))

    def _emit_once(self, line: str) -> None:
        """Emit the JSON event `line` unless it was already emitted.

        Each event is streamed, and is also returned with the job's result, which can arrive before the
        stream.
        """
        with self._lock:
            if hash(line) not in self._seen_event_hashes:
                self._seen_event_hashes.add(hash(line))
                self.emit(Event.from_json(line))

    def submit(self, job: FoldJob) -> Future[None]:
        if self._submitted_table is None or self._submitted_table[0] is not job.table:
            # A unit's folds share the table. Unlike scattered data, a task survives the loss of a worker.
            self._submitted_table = job.table, self.client.submit(_return_table, job.table, pure=False)
        remote_future = self.client.submit(
            _run_remote_job,
            self._submitted_table[1],
            job.unit,
            job.fold,
            job.config,
            list(_read_files(job.directory).items()),
            self.topic,
            compute_engine_digest(),
            pure=False,
        )
        local_future: Future[None] = Future()
        # Dask runs a process's done-callbacks on one thread, which a closing client can block forever.
        threading.Thread(
            target=self._collect_result, args=(job, remote_future, local_future), daemon=True
        ).start()
        return local_future

    def _collect_result(self, job: FoldJob, remote_future: Any, local_future: Future[None]) -> None:
        """Wait for `remote_future`, save its files to the job's directory, and resolve `local_future`."""
        while not remote_future.done():
            if self.closed.wait(POLL_INTERVAL_SECONDS):
                return
        try:
            files, event_lines = remote_future.result()
            for name, content in files.items():
                paths.write_atomically(job.directory / Path(name).name, content)
            for line in event_lines:
                self._emit_once(line)
            local_future.set_result(None)
        except BaseException as error:
            local_future.set_exception(
                error if isinstance(error, Exception) else OSError(f"a job was lost: {error}")
            )


def _return_table(table: FeatureTable) -> FeatureTable:
    return table


def _read_files(directory: Path) -> FileContents:
    return {path.name: path.read_bytes() for path in directory.glob("[!.]*")}


class _RemoteCancel:
    """A `Cancel` flag backed by a Dask event, which it polls at a limited rate."""

    def __init__(self, name: str) -> None:
        self._event = distributed.Event(name)
        self._last_poll_time = 0.0
        self._is_cancelled = False

    def is_set(self) -> bool:
        if not self._is_cancelled and time.monotonic() - self._last_poll_time > _CANCEL_POLL_INTERVAL_SECONDS:
            self._last_poll_time, self._is_cancelled = time.monotonic(), self._event.is_set()
        return self._is_cancelled


def _run_remote_job(
    table: FeatureTable,
    unit: str,
    fold: Fold,
    config: RunConfig,
    checkpoint_files: list[tuple[str, bytes]],
    topic: str,
    engine_digest: str,
) -> tuple[FileContents, list[str]]:
    """Run one fold on a worker, in a temporary directory that starts with `checkpoint_files`.

    Return the directory's files and the JSON events, which are also published to `topic`.
    """
    if engine_digest != compute_engine_digest():
        raise StocktuiError(
            "A Dask worker has different versions of stocktui or its libraries. "
            "Install the same versions on the client and on every worker."
        )
    worker, event_lines = distributed.get_worker(), []

    def emit(event: Event) -> None:
        event_lines.append(event.to_json())
        worker.log_event(topic, event_lines[-1])

    allow_models(config.models)
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name, content in checkpoint_files:
            Path(temporary_directory, name).write_bytes(content)
        FoldJob(unit, table, fold, config, Path(temporary_directory)).run(emit, _RemoteCancel(topic))
        if config.cache_mb:
            trim_cache(config.cache_mb)
        return _read_files(Path(temporary_directory)), event_lines
