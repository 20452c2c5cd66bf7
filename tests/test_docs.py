"""The manual's examples run, its links lead somewhere, and its option reference is current."""

import re
import shlex

import numpy as np
import pytest

import rltv_fiji
from docs import make_options
from rltv_fiji.cli.main import main
from rltv_fiji.io.write import write_volume
from tests import scenes
from tests.conftest import ROOT
from tests.io.lsm_builder import write_lsm

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- not run -->\n)?```(\w*)\n(.*?)```", re.DOTALL)


def examples(page):
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [
        (language, code) for skipped, language, code in blocks if not skipped and language in ("python", "sh")
    ]


@pytest.fixture
def sample_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    psf = scenes.gaussian()
    cell = scenes.recorded(scenes.points_and_sphere((12, 40, 40)), psf)
    points = np.zeros((24, 96, 96))
    points[12, 20::28, 20::28] = 1e5
    for name, pixels in {"cell": cell, "psf": psf, "beads": scenes.recorded(points + 5, psf)}.items():
        write_volume(rltv_fiji.Volume.from_array(pixels, voxel_size_um=scenes.VOXEL), f"{name}.tif")
    write_lsm("cell.lsm", np.stack([cell, cell[:, ::-1]])[None], scenes.VOXEL)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, sample_files, capsys):
    names = {}
    for language, code in examples(page):
        if language == "python":
            exec(code, names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            assert program == "rltv-fiji", line
            assert main(arguments) == 0, f"{line}\n{capsys.readouterr().err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_option_reference_is_current():
    assert make_options.PAGE.read_text(encoding="utf-8") == make_options.page(), (
        "run python -m docs.make_options"
    )
