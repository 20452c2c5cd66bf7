import os
from pathlib import Path

import pytest

from rltv_fiji.cli import run as runner
from rltv_fiji.cli.parser import TERMINAL, TOOLS
from tests.cli.jobs import names, run, start
from tests.engine.scenes import FLAGS

pytestmark = pytest.mark.usefixtures("here")
MODEL = (
    "psf model --microscope widefield --na 1 --immersion-index 1.33 --emission-nm 520 --voxel-size .3 .1 .1"
)


def help_of(words, capsys):
    with pytest.raises(SystemExit) as end:
        run(*words)
    assert end.value.code == 0
    return capsys.readouterr().out


@pytest.mark.parametrize("name", [*TERMINAL, *TOOLS])
def test_every_command_is_listed_and_has_help(name, capsys):
    assert f"  {name} " in help_of([], capsys)
    assert f"usage: rltv-fiji {name}" in help_of([*name.split(), "--help"], capsys)


@pytest.mark.parametrize("words", [["psf"], ["psf", "--help"]])
def test_psf_lists_its_commands(words, capsys):
    text = help_of(words, capsys)
    assert all(f"  {name} " in text for name in ("model", "beads", "measure")) and "denoise" not in text


@pytest.mark.parametrize("line", ["psf fit", "sharpen"])
def test_an_unknown_command_is_named(line, capsys):
    assert run(*line.split(), "cell.tif") == 1 and f"no command '{line}'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("denoise cell.tif -o x.png", "must end in .tif"),
        ("denoise cell.tif -o psf.tif", "exists"),
        ("denoise cell.tif", "cell_denoised.tif' exists"),
        ("sweep cell.tif --psf psf.tif -o cell.tif --overwrite", "would change the input"),
        (f"{MODEL} -o cell.tif/x.tif", "a file stands where its folder should be"),
        ("noise cell.tif -o x.xlsx", "must end in .csv"),
        ("info cell.tif -o old.csv", "exists"),
    ],
)
def test_a_bad_output_is_refused_before_the_work(line, words, monkeypatch, capsys):
    for name in ("cell_denoised.tif", "old.csv"):
        Path(name).touch()
    monkeypatch.setattr(runner, "run_command", None)
    assert run(*line.split()) == 1 and words in capsys.readouterr().err


def test_tables_alone_take_the_name_that_was_given():
    assert run("noise", "cell.tif", "-o", "x.csv") == 0
    assert names() == ["cell.tif", "psf.tif", "x.csv"] and "gain" in Path("x.csv").read_text()


def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    return os.fdopen(writer, "w")


@pytest.mark.skipif(os.name != "posix", reason="Windows reports a closed pipe as another error.")
def test_a_closed_pipe_ends_quietly_and_costs_no_result():
    with closed_pipe() as pipe:
        info = start("info", "cell.tif", stdout=pipe)
        job = start(
            "deconvolve", "cell.tif", "--psf", "psf.tif", *FLAGS, "-o", "x.tif", stdout=pipe, stderr=pipe
        )
    assert (info.communicate()[1], info.returncode) == ("", 141)
    assert job.wait() == 0 and Path("x.tif").exists()


def test_a_default_run_loads_no_plotting_and_no_dask():
    loaded = "import atexit; atexit.register(lambda: print(*sys.modules))"
    process = start("deconvolve", "cell.tif", "--psf", "psf.tif", before=loaded)
    modules = set(process.communicate()[0].split())
    assert process.returncode == 0 and "numba" in modules
    assert not modules & {"matplotlib", "jinja2", "dask", "distributed", "jpype", "zarr"}
