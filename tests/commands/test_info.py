import numpy as np

from rltv_fiji.commands.run import run_command
from rltv_fiji.commands.table import COMMANDS
from rltv_fiji.io.write import write_volume
from rltv_fiji.monitor import Monitor
from rltv_fiji.settings.files import InfoSettings
from rltv_fiji.volume import Volume
from tests.io.lsm_builder import GREEN, TRANSMITTED, write_lsm


def info(image, **options):
    tables = run_command(COMMANDS["info"], {"image": image}, InfoSettings.build(options), Monitor()).tables
    return {row["property"]: row["value"] for row in tables["info"]}, tables


def test_an_lsm_with_its_optics_and_their_sources(tmp_path):
    pixels = np.zeros((1, 2, 3, 4, 5), np.uint16)
    facts, tables = info(write_lsm(tmp_path / "a.lsm", pixels, bits=12, tracks=[GREEN, TRANSMITTED]))
    assert (facts["format"], facts["axes"], facts["planes"], facts["saturates at"]) == (
        "Zeiss LSM",
        "ZCYX",
        3,
        4095,
    )
    assert (facts["voxel z (µm)"], facts["channel 2"]) == (0.2, "ChD-T2, transmitted light")
    emission = next(row for row in tables["optics"] if row["option"] == "emission_nm")
    assert emission["value"] == 527.5 and "BP 505-550" in emission["source"]


def test_an_array_states_no_voxel_size():
    facts, tables = info(np.zeros((3, 4, 5)))
    assert facts["voxel x (µm)"] == "not stated" and list(tables) == ["info"]


def test_a_result_shows_its_settings(tmp_path):
    write_volume(Volume.from_array(np.ones((4, 5))), tmp_path / "a.tif", settings={"lambda": 0.01})
    assert list(info(tmp_path / "a.tif")[1]["settings"]) == [{"option": "lambda", "value": 0.01}]


def test_every_real_file_and_all_scenes_are_shown(data):
    for path in data.glob("*/*"):
        facts, tables = info(path)
        assert path.name.startswith(facts["name"])
        assert len(tables.get("scenes", ())) == (3 if path.suffix == ".lif" else 0)
