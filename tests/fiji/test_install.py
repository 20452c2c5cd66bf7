import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

import rltv_fiji
from rltv_fiji.cli.main import main
from rltv_fiji.errors import RltvError
from rltv_fiji.fiji.bridge.java import CLASSES
from rltv_fiji.fiji.setup import hosts
from rltv_fiji.fiji.setup.doctor import doctor
from rltv_fiji.fiji.setup.install import add_menu, install, worker_command
from tests.fiji.build_classes import DIGEST
from tests.fiji.conftest import FIXED, make_host, private_home


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A machine whose only Fiji is the one that a test makes."""
    monkeypatch.delenv("FIJI_HOME", raising=False)
    monkeypatch.setattr(hosts.Path, "home", lambda: tmp_path)
    places = hosts._usual_places
    monkeypatch.setattr(hosts, "_usual_places", lambda: (p for p in places() if p.is_relative_to(tmp_path)))
    return tmp_path


def lay_out(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    return folder


def lay_out_fiji(folder):
    return lay_out(folder, "jars/ij-1.54p.jar", "plugins/Other_.jar")


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_install_adds_one_file_can_be_repeated_and_can_be_undone(home):
    fiji = lay_out_fiji(home / "Downloads" / "fiji-linux64" / "Fiji.app")
    before = contents(fiji)
    assert main(["install"]) == 0
    after = contents(fiji)
    assert [path.name for path in after.keys() - before.keys()] == ["RLTV_Fiji.jar"]
    install(fiji, False)
    assert contents(fiji) == after
    install(fiji, True)
    assert contents(fiji) == before
    assert main(["install", str(fiji), "--undo"]) == 0


def test_a_missing_or_wrong_fiji_is_explained(home):
    with pytest.raises(RltvError, match=r"No Fiji or ImageJ was found.*FIJI_HOME"):
        install(None, False)
    lay_out_fiji(home / "Fiji.app")
    with pytest.raises(RltvError, match="is not a Fiji"):
        install(home / "Pictures", False)


def test_the_bundle_of_a_mac_stands_for_the_folder_around_it(home):
    fiji = lay_out(lay_out_fiji(home / "Fiji"), "Fiji.app/Contents/Info.plist")
    assert hosts.find_host(fiji / "Fiji.app").folder == fiji


@pytest.mark.parametrize(
    ("stated", "processor", "is_used"),
    [("21.0.4-internal", "aarch64", True), ("1.8.0_322", "aarch64", False), ("21.0.4", "x86_64", False)],
)
def test_the_java_of_a_fiji_is_used_if_it_suits(home, monkeypatch, stated, processor, is_used):
    monkeypatch.setattr(hosts.platform, "machine", lambda: "arm64")
    own = lay_out(lay_out_fiji(home / "Fiji") / "java/linux-amd64/zulu", "lib/server/libjvm.so")
    other = lay_out(home / "jdk", "bin/server/jvm.dll")
    (own / "release").write_text(f'JAVA_VERSION="{stated}"\nOS_ARCH="{processor}"\n')
    (other / "release").write_text('JAVA_VERSION="17"\n')
    monkeypatch.setenv("JAVA_HOME", str(other))
    assert hosts.find_runtime(hosts.find_host()).home == (own if is_used else other)


def test_a_java_that_only_jpype_knows_of_is_found(home, monkeypatch):
    jdk = lay_out(home / "jdk", "bin/server/jvm.dll")
    monkeypatch.setattr("jpype.getDefaultJVMPath", lambda: str(jdk / "bin/server/jvm.dll"))
    assert jdk in hosts._java_homes(None)


def test_on_a_mac_the_menu_starts_python_on_its_own_processor(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(hosts.platform, "machine", lambda: "arm64")
    assert worker_command("python")[:3] == ["/usr/bin/arch", "-arm64", "python"]


def test_doctor_gives_remedies(home, capsys, monkeypatch):
    doctor()
    said = capsys.readouterr().out
    assert all(word in said for word in ("Threads", "Memory", "Java", "none found", "FIJI_HOME"))
    host = hosts.find_host(lay_out_fiji(home / "Fiji"))
    add_menu(host)
    doctor()
    assert "served by this Python" in capsys.readouterr().out
    add_menu(host, str(home / "moved" / "python"))
    monkeypatch.setattr(hosts, "_java_homes", lambda host: ())
    assert doctor() == 1
    said = capsys.readouterr().out
    assert "has gone; run 'rltv-fiji install' again" in said
    assert "No Java was found; install Java" in said


def start_imagej(folder, display, *arguments):
    """By itself, with no Python around it."""
    java = hosts.find_runtime(None).home / "bin" / "java"
    command = [java, "-jar", folder / "ij.jar", "-ijpath", folder, "-port0", *arguments]
    environment = os.environ | display | private_home(folder.parent)
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def test_the_shipped_classes_are_those_of_the_source_and_load_in_java_8(classes):
    assert (CLASSES / DIGEST).read_text() == (classes / DIGEST).read_text(), (
        "run python -m tests.fiji.build_classes"
    )
    assert contents(CLASSES).keys() == contents(classes).keys()
    assert {path.read_bytes()[6:8] for path in CLASSES.rglob("*.class")} == {(52).to_bytes(2)}


@pytest.mark.parametrize("jar", [None, "RLTV_Fiji-0.1.jar"])
def test_an_imagej_started_by_itself_gives_the_numbers_of_python(
    request, display, tmp_path, files, monkeypatch, jar
):
    folder = make_host("plain", request, tmp_path)
    if jar:  # as version 0.1 installed it, for a Python that is named "python" on the PATH
        shutil.copy(Path(__file__).with_name(jar), folder / "plugins" / "RLTV_Fiji.jar")
        monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    else:
        install(folder, False)
    (macro := tmp_path / "job.ijm").write_text("""
        folder = getArgument();
        open(folder + "/cell.tif");
        run("RL-TV Deconvolve", "psf=[" + folder + "/psf.tif] method=rltv lambda=0.01 iterations=5");
        saveAs("Tiff", folder + "/out.tif");
    """)
    with start_imagej(folder, display, "-batch", macro, files) as imagej:
        try:
            assert imagej.wait(200) == 0
        finally:
            imagej.kill()
    expected = rltv_fiji.deconvolve(files / "cell.tif", files / "psf.tif", **FIXED).image
    np.testing.assert_array_equal(tifffile.imread(files / "out.tif"), expected)


def test_a_python_that_has_moved_gets_a_message_and_stops_the_macro(request, display, tmp_path):
    folder = make_host("plain", request, tmp_path)
    moved = f"{sys.executable}-moved-µ"
    add_menu(hosts.find_host(folder), moved)
    (macro := tmp_path / "job.ijm").write_text('run("RL-TV Model PSF", "na=1");\nprint("went on");')
    script = f"""
import jpype
from rltv_fiji.fiji.setup.hosts import find_host
from rltv_fiji.fiji.setup.jvm import start_java
start_java(find_host({str(folder)!r}), headless=True)
print(jpype.JClass("ij.IJ").runMacroFile({str(macro)!r}))
"""
    environment = os.environ | private_home(tmp_path)
    ran = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, timeout=200)
    assert b"run 'rltv-fiji install' again" in ran.stderr
    assert b"-moved-" in ran.stderr
    assert b"went on" not in ran.stdout
