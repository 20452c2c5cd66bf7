"""`rltv-fiji macro` and `rltv-fiji gui`, each in a process of its own, and the scripts that we ship."""

import os
import signal
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import tifffile

from rltv_fiji.fiji.setup import launch
from tests.conftest import ROOT
from tests.fiji.conftest import FIXED_OPTIONS, blurred_points, private_home, restored, save_stack
from tests.fiji.desk import until

COMMAND = [sys.executable, "-m", "rltv_fiji"]
SCRIPTS = ROOT / "fiji-scripts"


@pytest.fixture
def no_display(tmp_path):
    return {key: value for key, value in os.environ.items() if key != "DISPLAY"} | private_home(tmp_path)


def run_macro(environment, host, file, *arguments):
    command = [*COMMAND, "macro", file, *arguments, "--fiji", host]
    return subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", timeout=300)


def test_the_batch_macro_runs_with_no_display(no_display, host, files):
    (files / "in").mkdir()
    for seed in range(3):
        save_stack(files / "in" / f"cell {seed}.tif", blurred_points(seed=seed))
    save_stack(files / "in" / "done.tif", blurred_points())
    (files / "out").mkdir()
    (files / "out" / "done_deconvolved.tif").write_text("of an earlier run")
    (files / "fixed.toml").write_text("method = 'rltv'\nlambda = 0.01\niterations = 5\n")
    argument = "|".join(str(files / name) for name in ("in", "out", "psf.tif", "fixed.toml"))
    ran = run_macro(no_display, host, SCRIPTS / "batch_deconvolve.ijm", argument)
    assert ran.returncode == 0, ran.stderr
    assert "Exception" not in ran.stderr
    for seed in range(3):
        result = tifffile.imread(files / "out" / f"cell {seed}_deconvolved.tif")
        np.testing.assert_array_equal(result, restored(blurred_points(seed=seed)))
        assert (files / "out" / f"cell {seed}_deconvolved_tau.csv").exists()
    assert (files / "out" / "done_deconvolved.tif").read_text() == "of an earlier run"


def test_a_batch_with_a_damaged_file_prints_its_summary_and_fails(no_display, host, files):
    (files / "broken.tif").write_text("no image")
    (file := files / "batch.ijm").write_text(f"""folder = getArgument(); psf = folder + "/psf.tif";
        run("RL-TV Batch", "sources=&folder psf=&psf {FIXED_OPTIONS}");""")
    ran = run_macro(no_display, host, file, files)
    assert ran.returncode == 1
    assert "1 of 2 images failed" in ran.stderr
    assert "\tdone\t" in ran.stdout
    assert "None" not in ran.stdout


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("print(getArgument()); exit();", None),
        ("x = (;", "expected"),
        ('exit("No cells");', "exit with a message"),
        ('run("ROI Manager...");', "needs a window"),
    ],
)
def test_the_exit_status_tells_the_truth(no_display, host, tmp_path, code, said):
    (file := tmp_path / "as Notepad saves it.ijm").write_bytes(
        f'{code}\r\nprint("went " + "on");'.encode("utf-8-sig")
    )
    ran = run_macro(no_display, host, file, "5 µm [x]")
    assert "went on" not in ran.stdout
    assert (ran.returncode != 0) == bool(said), ran.stderr
    assert said in " ".join(ran.stderr.split()) if said else "5 µm [x]" in ran.stdout


def test_a_macro_that_imagej_saved_on_windows_is_read(tmp_path, monkeypatch):
    (file := tmp_path / "recorded.ijm").write_text('open("5 µM.tif");', encoding="cp1252")
    monkeypatch.setattr("locale.getencoding", lambda: "cp1252")
    assert launch._read_macro(file) == 'open("5 µM.tif");'


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process there")
def test_ctrl_c_stops_a_macro(no_display, host, tmp_path):
    (file := tmp_path / "forever.ijm").write_text('print("running"); while (true) wait(10);')
    command = [*COMMAND, "macro", file, "--fiji", host]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs ignore it
    with subprocess.Popen(
        command, env=no_display, stdout=subprocess.PIPE, text=True, preexec_fn=heed
    ) as process:
        try:
            assert "running\n" in process.stdout
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_gui_with_no_display_says_so(no_display):
    ran = subprocess.run([*COMMAND, "gui"], env=no_display, capture_output=True, text=True, timeout=100)
    assert ran.returncode != 0
    assert "no display" in ran.stderr


def test_gui_has_the_menu_keeps_it_through_refresh_menus_and_quits_cleanly(display, host, files, tmp_path):
    (host / "macros").mkdir()
    (host / "macros" / "StartupMacros.txt").write_text("""
        function waitForMenu() {
            do { wait(100); List.setCommands; } while (List.get("RL-TV Deconvolve") == "");
        }
        macro "AutoRun" { doCommand("Job"); }
        macro "Job" {
            waitForMenu();
            if (File.exists(getDirectory("plugins") + "../ij.jar"))
                run("Refresh Menus");  // which ImageJ2 cannot do
            waitForMenu();
            folder = call("java.lang.System.getenv", "FOLDER");
            open(folder + "/cell.tif");
            run("RL-TV Deconvolve", "psf=[" + folder + "/psf.tif] method=rltv lambda=0.01 iterations=5");
            saveAs("Tiff", folder + "/out.tif");
            run("Quit");
        }""")
    environment = os.environ | display | private_home(tmp_path) | {"FOLDER": str(files)}
    with subprocess.Popen([*COMMAND, "gui", "--fiji", host], env=environment) as process:
        try:
            assert until(process.poll, "ImageJ to quit") == 0
        finally:
            process.kill()
    np.testing.assert_array_equal(tifffile.imread(files / "out.tif"), restored(blurred_points()))
