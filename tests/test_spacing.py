import pytest
from hypothesis import given
from hypothesis import strategies as st

from tubemllm.errors import InputError
from tubemllm.imaging.spacing import Spacing, parse_spacing


@pytest.mark.parametrize(
    "text",
    ["6um", "6 µm", "6μm", "6 UM", "6 Microns", "6micron/px", " 6.0 µm / px ", "0,006mm", "6e-3mm"],
)
def test_spellings_agree(text):
    assert parse_spacing(text) == Spacing(0.006, 0.006, "given")


@given(st.integers(1, 49_999), st.sampled_from(".,"))
def test_micrometres_and_millimetres_agree(tenths, mark):
    in_micrometres = parse_spacing(f"{tenths // 10}{mark}{tenths % 10}um")
    assert in_micrometres == parse_spacing(f"{tenths / 10_000:.4f}mm")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("6", "no unit"),
        ("0.2/px", "no unit"),
        ("1,000um", "thousands"),
        ("0um", "not between"),
        ("200mm", "not between"),
        *((text, "not a size") for text in ("", "-6um", "nan mm", "6 inches", "1,2,3mm", "um")),
    ],
)
def test_unclear_sizes_are_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_spacing(text)
