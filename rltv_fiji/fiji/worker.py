"""The process that the installed menu starts for one command. Installed jars hold this module's name."""

import os
import sys
from contextlib import suppress
from types import ModuleType


def main() -> None:
    # The pipes carry only requests. Nobody reads what a library prints, and a full pipe would block it.
    source, sink = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in range(3):
        os.dup2(nowhere, descriptor)

    # pyFFTW's adapters for SciPy and Dask are slow to import, and no command uses them.
    sys.modules.setdefault("pyfftw.interfaces", ModuleType("pyfftw.interfaces"))

    from rltv_fiji.fiji.bridge.remote import Disconnected, RemoteJava
    from rltv_fiji.fiji.menu import execute

    java = RemoteJava(source, sink)
    with suppress(Disconnected):
        execute(java, sys.argv[1])
        java.close()


if __name__ == "__main__":
    main()
