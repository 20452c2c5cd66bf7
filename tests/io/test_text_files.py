import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from rltv_fiji.errors import InputError
from rltv_fiji.io.atomic import staged
from rltv_fiji.io.plots import draw_plot, save_figure
from rltv_fiji.io.settings_file import load_settings_file, save_settings_file
from rltv_fiji.io.tables import write_table
from rltv_fiji.outcome import Curve, Plot, Table
from rltv_fiji.settings.files import ReadOptions

TEXT = "format_version = 1\n# λ for the paper\nlambda = 0.01\nvoxel_size = [0.2, 0.1, 0.1]\n"
VALUES = {"lambda": 0.01, "voxel_size": [0.2, 0.1, 0.1]}


def written(tmp_path, rows):
    write_table(Table(rows), tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_numbers_keep_every_digit_and_gaps_are_empty(tmp_path):
    rows = [
        {"tau": 1 / 3, "n": np.int64(-4), "mse": np.nan},
        {"tau": np.float64(-1e-300), "extra": np.float32(0.1)},
    ]
    assert written(tmp_path, rows) == [
        ["tau", "n", "mse", "extra"],
        [repr(1 / 3), "-4", "", ""],
        ["-1e-300", "", "", "0.1"],
    ]
    assert (tmp_path / "a.csv").read_bytes().startswith(b"tau,")


@pytest.mark.parametrize("name", ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\t=1", " =1", Path("=a.tif")])
def test_text_never_becomes_a_formula(tmp_path, name):
    assert written(tmp_path, [{"=file": name}]) == [["'=file"], [f"'{name}"]]


def test_other_text_is_unchanged_and_marked_as_utf8(tmp_path):
    assert written(tmp_path, [{"µm": 'a, "b"\nc'}]) == [["µm"], ['a, "b"\nc']]
    assert (tmp_path / "a.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_a_plot_shows_its_curves_and_takes_any_text(tmp_path):
    curves = [Curve("_a $\\oops$", [1, 2, 3], [1, 0.1, 0], marked=1), Curve("b", [1, 2], [np.nan, 2])]
    figure = draw_plot(Plot("$\\oops$.tif", "iteration", "τ", curves, log_y=True))
    (axes,) = figure.axes
    assert axes.get_yscale() == "log" and axes.lines[1].get_xydata().tolist() == [[2, 0.1]]
    assert [text.get_text() for text in axes.get_legend().get_texts()] == [curve.label for curve in curves]
    with staged([tmp_path / "a.png"]) as (temporary,):
        save_figure(figure, temporary)
    with Image.open(tmp_path / "a.png") as image:
        assert image.format == "PNG"


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT,
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("voxel_size", "Voxel-Size"),
        TEXT[19:-1],
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_settings_as_people_save_them(tmp_path, text, encoding):
    (tmp_path / "a.toml").write_bytes(text.encode(encoding))
    assert load_settings_file(tmp_path / "a.toml") == VALUES


def test_a_psf_beside_the_settings_file_is_the_one_that_is_meant(tmp_path):
    (tmp_path / "a.toml").write_text("psf = ['green.tif', 'A window']")
    (tmp_path / "green.tif").touch()
    assert load_settings_file(tmp_path / "a.toml") == {"psf": [str(tmp_path / "green.tif"), "A window"]}


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"format_version = 2", "format_version 2"),
        (b"", "is empty"),
        (b"lambda = 0,01", "line 1"),
        (b"method = rltv", "single quotes"),
        (b'psf = "D:\\beads\\now.tif"', "backslash"),
        (b"[deconvolve]\nlambda = 1", r"section \[deconvolve\]"),
        (b"max-memory = 1\nmax_memory = 2", "twice"),
        ("# µm".encode("cp1252"), "save it as UTF-8"),
        pytest.param(b" " * 2_000_000, "larger than 1 MB", id="large"),
    ],
)
def test_bad_settings_name_the_cause(tmp_path, content, reason):
    (tmp_path / "a.toml").write_bytes(content)
    with pytest.raises(InputError, match=reason):
        load_settings_file(tmp_path / "a.toml")


def test_settings_round_trip_and_unknown_keys_are_errors(tmp_path):
    values = {"voxel_size": (np.float32(0.5), 0.1, 0.1), "scene": None, "axis": Path('µ "a"')}
    save_settings_file(values, tmp_path / "a.toml")
    loaded = load_settings_file(tmp_path / "a.toml")
    assert loaded == {"voxel_size": [0.5, 0.1, 0.1], "axis": 'µ "a"'}
    with pytest.raises(InputError, match="no option 'axis'; did you mean 'axes'"):
        ReadOptions.build(loaded)
