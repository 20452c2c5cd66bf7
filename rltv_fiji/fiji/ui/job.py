"""Work on a Python thread, while the command's own thread moves ImageJ's progress bar and watches for Esc."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from rltv_fiji.errors import Cancelled
from rltv_fiji.fiji.bridge.java import Java
from rltv_fiji.monitor import Message, Monitor

Returned = TypeVar("Returned")
_POLL_S = 0.05


def run_job(
    java: Java, title: str, work: Callable[[Monitor], Returned], abandoned: Callable[[], bool] = lambda: False
) -> Returned:
    """Return what `work` returns. Esc or `abandoned` raises `Cancelled` at once, and stops the work soon."""
    ij = java.type("ij.IJ")
    ij.resetEscape()
    stop = threading.Event()
    messages: deque[Message] = deque()
    progress = deque([(0.0, "")], maxlen=1)
    monitor = Monitor(lambda *state: progress.append(state), messages.append, stop.is_set)
    future: Future[Returned] = Future()

    def run() -> None:
        try:
            future.set_result(work(monitor))
        except BaseException as error:
            future.set_exception(error)

    def log_compiling(record: logging.LogRecord) -> bool:
        messages.append(Message(record.getMessage()))
        return False

    compiling = logging.getLogger("rltv_fiji.compile")
    compiling.addFilter(log_compiling)
    thread = threading.Thread(target=run, name="rltv-job")
    thread.start()
    try:
        while True:
            thread.join(_POLL_S)
            finished = future.done()
            while messages:
                # With no prefix, a line that began with \ would be an order to the Log.
                ij.log(f"RL-TV: {messages.popleft()}")
            if ij.escapePressed() or abandoned():
                raise Cancelled
            if finished:
                return future.result()
            if progress:
                fraction, label = progress.pop()
                ij.showStatus(f"{title}: {label} (Esc cancels)")
                ij.showProgress(int(100 * fraction), 102)  # this form also shows in a macro's batch mode
    finally:
        stop.set()
        compiling.removeFilter(log_compiling)
        ij.showProgress(1, 1)
        ij.showStatus("")
