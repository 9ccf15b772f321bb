import cv2
import numpy as np
import pytest
from dicom_files import ENCODERS, dicom
from pydicom import uid

from tubemllm.datasets.drawn import SIZE, draw_angiogram
from tubemllm.errors import InputError
from tubemllm.imaging.picture import count_frames, open_picture
from tubemllm.imaging.read import read_image

FRAMES = 24


def draw_cine(seed):
    """Frames in which a tree fills from one end and washes out, and how full each one is."""
    rng = np.random.default_rng(seed)
    vessels = np.zeros(1)
    while vessels.mean() < 0.015:
        _, vessels = draw_angiogram(rng)
    rows, columns = np.mgrid[:SIZE, :SIZE].astype(np.float32)
    tree = cv2.GaussianBlur(vessels * np.float32(rng.uniform(0.2, 0.5)), (0, 0), 1.2)
    ribs = 0.25 * (np.sin((rows + rng.uniform(-0.6, 0.6) * columns) / 13) > 0.3)
    catheter = cv2.line(np.zeros_like(tree), (60, 0), (200, 190), 0.6, 6)
    peak = rng.integers(9, FRAMES - 3)
    frames, fullness = [], []
    for time in range(FRAMES):
        front = np.quantile(rows[vessels], np.clip((time - 4) / (peak - 4), 0, 1))
        agent = tree * (rows < front) * 0.85 ** max(0, time - peak)
        beat = np.roll(agent + catheter, round(12 * np.sin(time)), axis=1)
        diaphragm = 0.6 * (rows > 300 + 3 * time + (columns - 150) ** 2 / 600)
        bones = cv2.GaussianBlur(np.roll(ribs, time, axis=0) + diaphragm, (0, 0), 3)
        # The tube starts dark, then noisy, and flickers throughout.
        exposure = (0, 6, 40)[time] if time < 3 else rng.uniform(140, 230)
        light = exposure * np.exp(-beat - bones)
        light += np.sqrt(0.3 * light) * rng.standard_normal(light.shape, np.float32)
        frames.append(np.pad(light.clip(0, 255).astype(np.uint8), 6))
        fullness.append(agent.sum() / tree.sum())
    return frames, np.array(fullness)


@pytest.mark.parametrize("seed", range(4))
def test_the_best_frame_is_nearly_full(seed):
    frames, fullness = draw_cine(seed)
    content = dicom(frames)
    best = open_picture(content).best_frame()
    assert fullness[best - 1] > 0.8
    assert np.array_equal(read_image(content)[..., 0], frames[best - 1])


def test_a_single_filled_frame_is_found():
    frames, fullness = draw_cine(0)
    for count in (1, 7):
        cine = [frames[3]] * count + [frames[fullness.argmax()]] + [frames[4]] * count
        assert open_picture(dicom(cine)).best_frame() == count + 1


def test_a_garbled_frame_that_still_decodes_is_passed_over():
    frames, fullness = draw_cine(1)
    stripes = frames[6].copy()
    stripes[200:] = np.where(np.arange(stripes.shape[1]) % 16 < 4, 170, 255)
    streams = [
        ENCODERS[uid.JPEGBaseline8Bit](frame) for frame in [*frames[:6], stripes, *frames[7:]]
    ]
    best = open_picture(dicom(frames, uid.JPEGBaseline8Bit, streams)).best_frame()
    assert fullness[best - 1] > 0.8


@pytest.mark.parametrize("syntax", [uid.JPEGBaseline8Bit, uid.JPEGLosslessSV1], ids=str)
def test_a_jpeg_frame_that_lost_data_fails_and_one_with_spare_bytes_does_not(syntax):
    frame = draw_angiogram(np.random.default_rng(0))[0][:128, :128, 0]
    whole = ENCODERS[syntax](frame)
    data, end = whole[:-2], whole[-2:]
    spare = [data + extra + end for extra in (b"\xff", b"\0" * 40, b"\xff\xfe\0\4hi")]
    lost = [whole[:1500] + whole[2012:], whole[:1500] + end, whole[:1500]]
    streams = [whole, *spare, whole + b"\0\0", data, *lost]
    picture = open_picture(dicom([frame] * len(streams), syntax, streams))
    for number in (2, 3, 4, 5, 6):
        assert np.array_equal(picture.frame(number), picture.frame(1))
    for number in (7, 8, 9):
        with pytest.raises(InputError, match=f"frame {number} is truncated or damaged"):
            picture.frame(number)


def test_a_blank_cine_gives_its_first_frame():
    assert open_picture(dicom([np.zeros((40, 40), np.uint8)] * 6)).best_frame() == 1


def test_frames_are_counted_without_failing(tmp_path):
    content = dicom([np.zeros((8, 8), np.uint8)] * 3)
    (tmp_path / "cine").write_bytes(content)
    (tmp_path / "cut").write_bytes(content[:200])
    (tmp_path / "a.png").write_text("no picture")
    counts = [count_frames(tmp_path / name) for name in ("cine", "cut", "a.png", "gone")]
    assert counts == [3, 1, 1, 1]


def test_the_real_cine_is_taken_when_it_is_filled(shared):
    picture = open_picture(shared / "data" / "dicom" / "xa_cine_96_frames.dcm")
    assert (picture.frame_count, picture.spacing) == (96, None)
    assert 40 <= picture.best_frame() <= 70
