"""The messages between the app and its worker process, and the pipes that carry them.

Only those two processes hold the pipes, so what they unpickle is their own.
"""

import pickle
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import IO, Any, Literal, NamedTuple


class WorkerCall:
    """A call of the function that `target` names as `module:function` in the package `stocktui`.

    Only the worker process imports the module. It adds the arguments `emit` and `cancel` if the function has
    those parameters. All arguments and the result are pickled.
    """

    def __init__(self, target: str, /, *arguments: object, **keywords: object) -> None:
        self.target = target
        self.arguments = arguments
        self.keywords = keywords


class Message(NamedTuple):
    """A message about the call `call_id`.

    The app sends "call", whose `content` is a `WorkerCall` and the models that the user has allowed,
    "cancel", and "detach", after which the call outlives the app. The worker process sends each "event", and
    then an "error" or a "result". A call and a result are pickled twice, so that the thread that reads the
    pipe never imports their libraries.
    """

    kind: Literal["call", "cancel", "detach", "event", "result", "error"]
    call_id: int
    content: Any = None


class MessageChannel:
    """Messages over a pair of pipes. Sending never blocks, even if the peer is suspended or has exited."""

    def __init__(self, input_pipe: IO[bytes], output_pipe: IO[bytes]) -> None:
        self._input_pipe = input_pipe
        self._output_pipe = output_pipe
        self._writer = ThreadPoolExecutor(1, "message-writer")

    def send_message(self, message: Message) -> None:
        self._writer.submit(self._write_bytes, pickle.dumps(message))

    def _write_bytes(self, content: bytes) -> None:
        with suppress(OSError, ValueError):
            self._output_pipe.write(content)
            self._output_pipe.flush()

    def iterate_messages(self) -> Iterator[Message]:
        """Yield the peer's messages until it closes its pipe or dies."""
        with self._input_pipe, suppress(EOFError, pickle.UnpicklingError):
            while True:
                yield pickle.load(self._input_pipe)

    def close_output(self) -> None:
        """Write the queued messages, and close the output pipe. Later messages are discarded."""
        with suppress(OSError):
            self._writer.submit(self._output_pipe.close).result()
