import random

import pytest

from rltv_fiji.errors import InputError
from rltv_fiji.fiji.macro.options import compose, parse, run_line, to_texts, to_values
from rltv_fiji.settings.deconvolve import DeconvolveSettings


def build(text):
    return DeconvolveSettings.build(to_values(parse(text), DeconvolveSettings.options()))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("max_iterations=9 iterations=3 ", {"max_iterations": ["9"], "iterations": ["3"]}),
        ("psf=[a b.tif] classic", {"psf": ["a b.tif"], "classic": ["true"]}),
        ("psf=[day [1] x.tif] psf=b", {"psf": ["day [1] x.tif", "b"]}),
        ("psf=[stray [ one.tif] method=rl", {"psf": ["stray [ one.tif"], "method": ["rl"]}),
        ("psf=[stray]one.tif] method=rl", {"psf": ["stray]one.tif"], "method": ["rl"]}),
        ("psf='it''s here' Keep-Every=2", {"psf": ["it's here"], "keep_every": ["2"]}),
        ("psf=[method=rl.tif] lambda=", {"psf": ["method=rl.tif"], "lambda": [""]}),
        (r"psf=C:\data\psf.tif", {"psf": [r"C:\data\psf.tif"]}),
    ],
)
def test_parse(text, expected):
    assert parse(text) == expected


def test_any_text_survives_a_round_trip():
    rng = random.Random(0)
    for _ in range(3000):
        texts = {name: ["".join(rng.choices("ab []'\"=\\µ&\n", k=rng.randrange(9)))] for name in "xyz"}
        assert parse(compose(texts)) == texts


def test_a_macro_variable_stands_for_its_value():
    assert parse("psf=&path x=[&y]", {"path": "a b"}.get) == {"psf": ["a b"], "x": ["&y"]}


def test_lists_ranges_and_switches():
    settings = build(
        "lambda=[0.01, 0.02] channels=1-3,5 voxel_size=[0.2 0.1 0.1] method=RLTV classic iterations=auto"
    )
    assert settings.lambda_ == (0.01, 0.02)
    assert settings.channels == (1, 2, 3, 5)
    assert settings.voxel_size_um == (0.2, 0.1, 0.1)
    assert (settings.method, settings.classic, settings.iterations) == ("rltv", True, None)
    assert build("emission_nm=520,610").emission_nm == (520, 610)


def test_numbers_keep_their_digits():
    (option,) = (option for option in DeconvolveSettings.options() if option.name == "lambda")
    weights = (0.1 + 0.2, 1e-7, 2.0)
    assert build(compose({"lambda": to_texts(weights, option)})).lambda_ == weights


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lamda=1", "did you mean 'lambda'"),
        ("lambda=0,01", "write 0.01"),
        ("iterations=1 iterations=2", "twice"),
        ("axes=[ZYX", "no closing"),
        ("lambda = 3", "cannot be read"),
        ("lambda=&missing", "variable"),
        ("iterations", "'iterations' cannot be"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(InputError, match=message):
        build(text)


def test_a_recorded_line_keeps_text_as_text():
    assert run_line("T", 'psf=[a"); exit("\\]') == 'run("T", "psf=[a\\"); exit(\\"\\\\]");\n'
    assert run_line("T", "x=1", script=True) == 'IJ.run(imp, "T", "x=1");\n'
