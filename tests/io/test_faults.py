"""Bad inputs, bad disks and interrupted runs."""

import errno
import os
import shutil
import struct
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tifffile

from rltv_fiji.errors import InputError, RltvError
from rltv_fiji.io.atomic import staged
from rltv_fiji.io.read import is_image_path, read_volume
from rltv_fiji.io.write import create_output, write_volume
from rltv_fiji.volume import Volume
from tests.conftest import ROOT
from tests.io.lsm_builder import write_lsm

STACK = np.random.default_rng(9).integers(1, 60000, size=(6, 32, 32), dtype=np.uint16)
VOLUME = Volume.from_array(STACK)
WRITERS = {
    "imagej.tif": lambda path: tifffile.imwrite(path, STACK, imagej=True, metadata={"axes": "ZYX"}),
    "imagej_lzw.tif": lambda path: tifffile.imwrite(path, STACK, imagej=True, compression="lzw"),
    "plain.tif": lambda path: tifffile.imwrite(path, STACK, metadata=None),
    "shaped.tif": lambda path: tifffile.imwrite(path, STACK),
    "one_directory.tif": lambda path: tifffile.imwrite(path, STACK, truncate=True),
    "deflate.tif": lambda path: tifffile.imwrite(path, STACK, compression="zlib", metadata=None),
    "a.ome.tif": lambda path: tifffile.imwrite(path, STACK, metadata={"axes": "ZYX"}),
    "ours.ome.tif": lambda path: write_volume(VOLUME, path),
    "a.lsm": lambda path: write_lsm(path, STACK[None, None]),
    "lzw.lsm": lambda path: write_lsm(path, STACK[None, None], lzw=True),
}
posix = pytest.mark.skipif(os.name != "posix", reason="Uses POSIX limits and permissions.")


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_cut_anywhere_is_refused_or_still_whole(tmp_path, name, capfd):
    WRITERS[name](path := tmp_path / name)
    whole, refused = path.read_bytes(), 0
    for length in range(1, len(whole), 97):
        path.write_bytes(whole[:length])
        try:
            np.testing.assert_array_equal(read_volume(path).to_array(), STACK)
        except InputError as error:
            refused += 1
            assert name in str(error) and "\n" not in str(error)
    assert refused > STACK.nbytes // 97 - 2
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("suffix", [".tif", ".lsm", ".czi", ".nd2", ".lif", ".zarr", ".png", ""])
@pytest.mark.parametrize("content", [b"", b"<html>Please sign in</html>" * 50])
def test_not_an_image(tmp_path, suffix, content):
    (tmp_path / f"a{suffix}").write_bytes(content)
    with pytest.raises(InputError, match=r"is empty|not an image|not of a format"):
        read_volume(tmp_path / f"a{suffix}")


def test_missing_file_folder_and_complex_pixels(tmp_path):
    tifffile.imwrite(tmp_path / "complex.tif", STACK * 1j)
    for name, reason in {"gone.tif": "does not exist", "": "is a folder", "complex.tif": "not real"}.items():
        with pytest.raises(InputError, match=reason):
            read_volume(tmp_path / name)


def test_a_file_that_shrinks_after_opening(tmp_path):
    WRITERS["imagej.tif"](path := tmp_path / "a.tif")
    volume = read_volume(path)
    os.truncate(path, 3000)
    with pytest.raises(InputError, match="cut short"):
        volume.to_array()


def claim_plane(side):
    def edit(tiff):
        for code in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            tiff.pages.first.tags[code].overwrite(side, dtype=4)

    return edit


def claim_text(old, new):
    return lambda tiff: tiff.pages.first.tags[270].overwrite(tiff.pages.first.description.replace(old, new))


def claim_lsm_planes(tiff):
    tiff.filehandle.seek(tiff.pages.first.tags[34412].valueoffset + 16)
    tiff.filehandle.write(struct.pack("<i", 2**31 - 1))


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("plain.tif", claim_plane(2**31)),
        ("plain.tif", claim_plane(30000)),
        ("deflate.tif", claim_plane(30000)),
        ("imagej.tif", claim_text("=6", "=2000000000")),
        ("imagej.tif", claim_text("=6", "=4000000")),
        ("imagej_lzw.tif", claim_text("=6", "=4000000")),
        ("shaped.tif", claim_text("[6,", "[2000000000,")),
        ("one_directory.tif", claim_text("[6,", "[4000000,")),
        ("a.ome.tif", claim_text('"6"', '"2000000000"')),
        ("a.ome.tif", claim_text('"6"', '"4000000"')),
        ("a.lsm", claim_lsm_planes),
    ],
)
def test_an_absurd_header_is_refused_before_memory_is_taken(tmp_path, name, edit):
    WRITERS[name](tmp_path / name)
    read_volume(tmp_path / name)
    with tifffile.TiffFile(tmp_path / name, mode="r+b") as tiff:
        edit(tiff)
    tracemalloc.start()
    with pytest.raises(InputError, match=r"past the limit|cut short"):
        read_volume(tmp_path / name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6


def test_nothing_is_replaced_unasked(tmp_path):
    main, table = tmp_path / "a.tif", tmp_path / "a.csv"
    table.write_text("old")
    with pytest.raises(InputError, match=r"a\.csv' exists.*'overwrite'"), staged([main, table]):
        pytest.fail("The work must not start.")
    with pytest.raises(InputError, match="exists"), staged([main]) as (temporary,):
        temporary.write_text("new")
        main.write_text("another program's")
    assert (main.read_text(), table.read_text()) == ("another program's", "old")
    with staged([main, table], overwrite=True) as temporaries:
        for temporary in temporaries:
            temporary.write_text("new")
    assert (main.read_text(), table.read_text(), names(tmp_path)) == ("new", "new", ["a.csv", "a.tif"])


def test_inputs_and_ordinary_folders_are_never_replaced(tmp_path):
    for name in ("in.tif", "in.zarr"):
        write_volume(VOLUME, tmp_path / name)
    os.link(tmp_path / "in.tif", tmp_path / "link.tif")
    (tmp_path / "photos.zarr").mkdir()
    inputs = [tmp_path / "in.tif", tmp_path / "in.zarr"]
    for name in ("in.tif", "link.tif", "photos.zarr/../in.tif", "in.zarr", "in.zarr/0/a.tif", "photos.zarr"):
        with pytest.raises(InputError, match=r"input|folder"), staged([tmp_path / name], True, inputs):
            pytest.fail("The work must not start.")


@pytest.mark.parametrize("name", ["a.tif", "a.ome.zarr"])
@pytest.mark.parametrize("failure", [KeyboardInterrupt, ZeroDivisionError, ConnectionError])
def test_a_failure_or_ctrl_c_leaves_the_old_output(tmp_path, name, failure):
    write_volume(VOLUME, tmp_path / name)
    with pytest.raises(failure), staged([tmp_path / name], overwrite=True) as (temporary,):
        create_output(VOLUME, temporary)
        raise failure
    assert names(tmp_path) == [name]
    np.testing.assert_array_equal(read_volume(tmp_path / name).to_array(), STACK)


@pytest.mark.parametrize("failing_move", range(4))
def test_a_failure_while_publishing_is_undone(tmp_path, monkeypatch, failing_move):
    paths, moves, replace = [tmp_path / "a.tif", tmp_path / "a.csv"], [], Path.replace

    def flaky(old, new):
        moves.append(new)
        if len(moves) == failing_move + 1:
            raise PermissionError(errno.EACCES, "in use")
        return replace(old, new)

    for path in paths:
        path.write_text("old")
    monkeypatch.setattr(Path, "replace", flaky)
    with pytest.raises(RltvError, match="another program"), staged(paths, overwrite=True) as temporaries:
        for temporary in temporaries:
            temporary.write_text("new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old", "old"]


def start_python(code, *arguments):
    imports = "import sys, numpy; from rltv_fiji.io.atomic import staged; from rltv_fiji.io.write import *\n"
    command = [sys.executable, "-c", imports + code, *arguments]
    return subprocess.Popen(command, cwd=ROOT, text=True, stdin=-1, stdout=-1, stderr=-1)


@pytest.mark.parametrize("name", ["a.tif", "a.ome.zarr"])
def test_a_second_run_is_refused_and_a_killed_one_is_cleaned_up(tmp_path, name):
    code = """with staged([sys.argv[1]]) as (temporary,):
        create_output(Volume.from_array(numpy.ones((2, 8, 8))), temporary)
        print("writing", flush=True)
        input()"""
    with start_python(code, tmp_path / name) as first:
        assert first.stdout.readline() == "writing\n"
        before = names(tmp_path)
        with (
            pytest.raises(RltvError, match="Another run is writing"),
            staged([tmp_path / name], overwrite=True),
        ):
            pytest.fail("The work must not start.")
        assert names(tmp_path) == before
        first.kill()
    assert not any(is_image_path(path) or path.suffix in (".tif", ".zarr") for path in tmp_path.rglob("*"))
    with staged([tmp_path / name]) as (temporary,):
        write_volume(VOLUME, temporary)
    assert names(tmp_path) == [name]


def test_too_little_room_is_refused_up_front(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with (
        pytest.raises(RltvError, match=r"a\.tif': the disk is too full"),
        staged([tmp_path / "a.tif"]) as paths,
    ):
        write_volume(VOLUME, paths[0])
    assert names(tmp_path) == []


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="Needs the device that is always full.")
def test_a_disk_that_fills_midway(tmp_path):
    with pytest.raises(RltvError, match=r"a\.tif': the disk is full"), staged([tmp_path / "a.tif"]) as paths:
        output = create_output(VOLUME, paths[0])
        paths[0].unlink()
        paths[0].symlink_to("/dev/full")
        output[0, 0] = STACK
    assert names(tmp_path) == []


@posix
@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif", "a.zarr"])
def test_a_limit_on_file_size(tmp_path, name):
    code = """import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
with staged([sys.argv[1]]) as (temporary,):
    write_volume(Volume.from_array(numpy.ones((2, 256, 256))), temporary)"""
    _, errors = start_python(code, tmp_path / name).communicate()
    assert f"{name}': the file is larger than this disk or account allows." in errors.splitlines()[-1]
    assert names(tmp_path) == []


@posix
def test_a_read_only_folder():
    # Root may write anywhere, so it steps down, with its imports done.
    code = """import os; from filelock import FileLock; os.chdir(sys.argv[1])
if os.getuid() == 0: os.setuid(65534)
with staged(["a.tif"]): print("started")"""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o555)
        output, errors = start_python(code, folder).communicate()
    assert not output and "a.tif': the folder is read-only" in errors.splitlines()[-1]
