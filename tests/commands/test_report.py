import base64
from html.parser import HTMLParser

import numpy as np
import pytest

import rltv_fiji
from tests.engine.scenes import FIXED, VOXEL, recorded, restored, small_psf, write
from tests.io.lsm_builder import GREEN, TRANSMITTED, write_lsm


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_page_holds_its_pictures_warnings_and_methods_and_names_stay_text():
    name, image = "<script>alert(1)</script> $\\x$ {{ 7 * 7 }}", recorded(photons=280)
    image = image.clip(max=255).astype(np.uint8)
    named = {"name": name, "voxel_size_um": VOXEL}
    result = restored(
        rltv_fiji.Volume.from_array(image, **named), rltv_fiji.Volume.from_array(small_psf(), **named)
    )
    page = Page(result.report())
    assert "script" not in page.tags and f"taken from {name}" in page.text
    pictures = [base64.b64decode(link.removeprefix("data:image/png;base64,")) for link in page.links]
    assert [picture[1:4] for picture in pictures] == [b"PNG"] * 4  # sections, PSF, τ and tuning
    for words in ("saturated at 255", f"in {len(result.history)} iterations", f"NumPy {np.__version__}"):
        assert words in page.text
    assert f"rltv-fiji {rltv_fiji.__version__}" in page.text and "Laasmaa M (2009)" in page.text


def test_a_batch_reports_its_modelled_psf_and_where_it_chose(tmp_path):
    pixels = np.tile(recorded(), (2, 2, 1, 1, 1))
    for name in ("a.lsm", "b.lsm"):
        write_lsm(tmp_path / name, pixels, tracks=[GREEN, TRANSMITTED])
    rltv_fiji.deconvolve_files(
        sources=tmp_path, output=tmp_path, report=True, denoise=True, frames=2, **FIXED
    )
    text = Page((tmp_path / "a_deconvolved_report.html").read_text(encoding="utf-8")).text
    for words in ("NA 1.4", "total variation (λ = 0.004)", "on b.lsm", "time point 2", "Boutet de Monvel J"):
        assert words in text


@pytest.mark.parametrize("image", [recorded()[0], np.zeros((4, 16, 16))], ids=["plane", "blank"])
def test_any_result_has_a_report(image, tmp_path):
    assert rltv_fiji.save(restored(image), tmp_path / "a.html") == [tmp_path / "a.html"]
    assert "Methods" in (tmp_path / "a.html").read_text(encoding="utf-8")


def test_saving_a_result_writes_its_settings_and_if_asked_its_report(tmp_path):
    psf = write(tmp_path / "psf.tif", small_psf())
    result = restored(recorded(), psf, report=True, threads=1, **FIXED)
    written = rltv_fiji.save(result, tmp_path / "a.ome.tif")
    assert [path.name for path in written] == [
        "a.ome.tif",
        "a_tau.csv",
        "a_tau.png",
        "a_settings.toml",
        "a_report.html",
    ]
    assert "threads" not in written[3].read_text()
    np.testing.assert_array_equal(rltv_fiji.deconvolve(recorded(), settings=written[3]).image, result.image)
