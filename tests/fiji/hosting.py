"""Each ImageJ lives in a process of its own, where its tests run: Java starts only once."""

import faulthandler
import functools
import inspect
import multiprocessing
import os
import traceback
from concurrent.futures import ProcessPoolExecutor
from pkgutil import resolve_name

import psutil
import pytest

_desk = None


def start(route, folder, environment, classes=None):
    global _desk
    os.environ.update(environment)
    from rltv_fiji.fiji.bridge import java
    from rltv_fiji.fiji.setup.hosts import find_host
    from rltv_fiji.fiji.setup.install import add_menu
    from rltv_fiji.fiji.setup.jvm import open_main_window, start_java
    from rltv_fiji.fiji.setup.register import add_commands
    from tests.fiji.desk import Desk

    java.CLASSES = classes or java.CLASSES
    if route == "installed":
        add_menu(find_host(folder))
    host = find_host(folder)
    start_java(host, headless=route in ("headless", "gateway"))
    gateway = None
    if route == "gateway":
        import imagej

        gateway = imagej.init(str(folder), mode="headless")
    elif route != "headless":
        open_main_window(host)
    if route == "in-process":
        add_commands()
    _desk = Desk(route, gateway)


def _start(*arguments):
    try:
        start(*arguments)
    except Exception as error:
        raise RuntimeError(traceback.format_exc() + getattr(error, "stacktrace", str)()) from None


def _run(name, arguments):
    try:
        resolve_name(name).__wrapped__(_desk, **arguments)
    except Exception:  # as text, since Java's exceptions cannot be pickled
        faulthandler.dump_traceback()  # shows where a command hangs
        dialogs = [dialog.words for dialog in _desk.dialogs()]
        return f"{traceback.format_exc()}\nDialogs: {dialogs}\nImageJ's log:\n{_desk.log}"
    _desk.clear()
    return None


class Hosted:
    """After a failed test, the next gets a fresh ImageJ."""

    def __init__(self, *arguments):
        self._arguments, self._pool, self._process = arguments, None, None

    def run(self, name, arguments):
        try:
            if self._pool is None:
                self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
                self._process = psutil.Process(self._pool.submit(os.getpid).result())
                self._pool.submit(_start, *self._arguments).result(300)
            if failure := self._pool.submit(_run, name, arguments).result(400):
                pytest.fail(failure, pytrace=False)
        except BaseException:
            self.stop()
            raise

    def stop(self):
        if self._pool is not None:
            self._process.kill()
            self._pool.shutdown(cancel_futures=True)
            self._pool = None


def in_imagej(test):
    """Run a test inside the ImageJ that its first fixture holds. There, that argument is a `Desk`."""

    @functools.wraps(test)
    def outside(**arguments):
        arguments.pop(next(iter(inspect.signature(test).parameters))).run(
            f"{test.__module__}:{test.__name__}", arguments
        )

    outside.__signature__ = inspect.signature(test)
    return outside
