import pytest

from tests.engine.scenes import recorded, small_psf, write


@pytest.fixture
def here(tmp_path, monkeypatch):
    """The working folder, with cell.tif and psf.tif."""
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "cell.tif", recorded())
    write(tmp_path / "psf.tif", small_psf())
    return tmp_path
