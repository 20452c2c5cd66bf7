"""Deconvolve a generated phantom, to show that an installation works."""

from pathlib import Path

import rltv_fiji
from rltv_fiji.cli.terminal import terminal_monitor
from rltv_fiji.commands.run import run_command
from rltv_fiji.commands.table import COMMANDS
from rltv_fiji.outcome import Outcome
from rltv_fiji.report.save import check_destination, save_outcome
from rltv_fiji.settings.files import WriteOptions


def demo(output: Path, overwrite: bool) -> None:
    path, writing = output / "demo.tif", WriteOptions(overwrite=overwrite)
    check_destination(path, True, writing, [])
    with terminal_monitor() as monitor:
        made = rltv_fiji.simulate(snr=4).images
        recorded, truth, psf = made["simulated"], made["truth"], made["psf"]
        command, images = COMMANDS["deconvolve"], {"image": recorded, "psf": psf, "truth": truth}
        result = run_command(command, images, command.settings(), monitor)
        restored = result.images["deconvolved"]
        comparison = rltv_fiji.compare(recorded, restored, truth)
        everything = Outcome(
            images={"deconvolved": restored, "recorded": recorded, "psf": psf},
            tables={"tau": result.tables["tau"]},
            pictures={"before_after": comparison.pictures["sections"]},
            settings=result.settings,
        )
        written = save_outcome(everything, path, writing)
    before, after, _ = comparison.tables["measures"]["mse"]
    print(f"The result's squared error is {before / after:.1f} times less than the recorded image's. Wrote:")
    print(*written, sep="\n")
