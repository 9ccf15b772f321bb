"""The API gives what the library gives."""

import csv
from base64 import b64decode, b64encode
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from dicom_files import PATIENT, dicom, encoded

from tubemllm.datasets.drawn import draw_angiogram
from tubemllm.dialogue import actions as do
from tubemllm.dialogue.chat import Chat
from tubemllm.dialogue.speaking import Reading
from tubemllm.imaging.picture import open_picture
from tubemllm.imaging.read import read_image, read_mask
from tubemllm.topology import count_components, count_loops, dice
from tubemllm.web.responses import LABEL_STEP


def as_text(mask):
    return b64encode(encoded(mask, "PNG")).decode()


def as_mask(reply):
    return read_mask(b64decode(reply["mask"]))


def test_eight_users_at_once_get_their_own_answers(client, model):
    images = [draw_angiogram(np.random.default_rng(seed))[0] for seed in range(8)]

    def visit(user):
        image = client.open(encoded(images[user], "PNG"))
        ladder = np.zeros(images[user].shape[:2], bool)
        ladder[50:91, 20 : 61 + 40 * user : 40] = ladder[50:91:40, 20 : 61 + 40 * user] = True
        drawn = client.post(image, "segment").json
        answer = client.post(image, "ask", prompt="How many loops?", masks=[as_text(ladder)]).json
        return as_mask(drawn), answer["value"]

    with ThreadPoolExecutor(8) as users:
        masks, loops = zip(*users.map(visit, range(8)), strict=True)
    assert loops == tuple(range(1, 9))
    assert len({mask.tobytes() for mask in masks}) == 8
    for image, mask in zip(images, masks, strict=True):
        assert dice(mask, model.segment(image).mask) > 99.9


def test_a_photograph_is_segmented_by_prompt_and_measured(client, model, photograph):
    image = client.open(encoded(photograph, "PNG"))
    veins = client.post(image, "ask", prompt="only the veins").json["drawing"]
    assert (veins["structure"], veins["loops"]) == ("veins", count_loops(as_mask(veins)))
    found = client.post(image, "measure", spacing="12um").json
    expected = model.measure(photograph, spacing="12um")
    numbers = {name: v for name, v in expected.values.items() if isinstance(v, int | float)}
    assert {name: found["values"][name] for name in numbers} == pytest.approx(numbers, rel=1e-3)
    assert found["reasons"] == expected.reasons
    assert found["disc"]["radius"] == pytest.approx(expected.disc.radius, rel=1e-3)
    assert {line["kind"] for line in found["centrelines"]} == {"artery", "vein"}
    assert {line["kind"] for line in found["equivalents"]} == {"artery", "vein"}
    assert {"avr", "crae_um"} <= set(found["main"]) <= set(client.send("GET", "/api/columns").json)


def test_a_photographs_masks_and_fovea_are_corrected(client, photograph):
    image = client.open(encoded(photograph, "PNG"))
    own = client.post(image, "measure", with_masks=True).json
    swapped = {"arteries": own["masks"]["veins"], "veins": own["masks"]["arteries"]}
    found = client.post(image, "measure", **swapped, fovea=[350, 350], eye="right").json
    assert found["values"]["vein_density"] == own["values"]["artery_density"]
    assert (found["fovea"], found["masks"]) == ([350, 350], {})
    assert "other_eye" in found["warnings"]


def test_a_conversation_goes_on_from_its_earlier_prompts(client, model, photograph):
    image = client.open(encoded(photograph, "PNG"))
    before = ["What are the Betti numbers of the veins?"]
    reply = client.post(image, "ask", prompt="and the arteries?", before=before).json
    arteries = model.segment(photograph, "the arteries")
    assert reply["value"] == [arteries.components, arteries.loops]


def test_a_reply_is_about_what_is_shown_or_named_and_says_so(
    client, model, photograph, vessels, monkeypatch
):
    def ask(action, prompt="?", **fields):
        monkeypatch.setattr(Chat, "_readings", lambda *_: [Reading(1, [action])])
        return client.post(image, "ask", prompt=prompt, **fields).json

    image, edit = client.open(encoded(photograph, "PNG")), vessels.copy()
    edit[:300] = False
    two = {"masks": [as_text(vessels), as_text(edit)], "names": ["x.png", "y.png", "z.png"]}
    count = do.Count(quantity="loops")
    assert [ask(count, shown=each, **two)["about"] for each in ("B", "veins", None)] == [
        ["B"],
        ["veins"],
        ["A", "B"],
    ]
    assert ask(do.Count(quantity="loops", subject="vessels"), shown="disc")["about"] == ["vessels"]
    assert ask(do.Refine(), shown="veins", **two)["declined"]
    assert "choose it as A or B" in ask(count, "and z.png?", **two)["text"]
    corrected = {"is_edit": True, "veins": as_text(model.measure(photograph).masks["veins"] & edit)}
    said = ask(do.Measure(quantity="calibre", subject="A"), masks=[as_text(edit)], **corrected)
    measured = client.post(image, "measure", mask=as_text(edit), **corrected).json
    assert said["value"] == measured["values"]["calibre_px"]


def test_a_cine_has_frames_a_spacing_and_a_profile(client, cine):
    opened = client.send("POST", "/api/images", cine).json
    assert (opened["frame_count"], opened["best_frame"]) == (5, 3)
    frame = client.send("GET", f"/api/images/{opened['id']}/frames/2.png").content
    assert np.array_equal(read_image(frame), open_picture(cine).frame(2))
    assert PATIENT.encode() not in frame
    assert client.post(opened["id"], "segment", frame=1).json["status"] == "ungradable"
    found = client.post(opened["id"], "measure", between=[[50, 128], [210, 128]]).json
    assert found["values"]["max_stenosis_percent"] == pytest.approx(50, abs=8)
    assert found["values"]["reference_diameter_mm"] == pytest.approx(3, abs=0.3)
    assert found["profiles"][0]["distances"][-1] == pytest.approx(160, abs=4)
    assert found["lesions"][0]["stenosis_percent"] == found["values"]["max_stenosis_percent"]
    scaled = client.post(opened["id"], "measure", catheter=[9, [30, 128], [95, 128]]).json
    assert scaled["spacing"]["source"] == "catheter"
    assert scaled["pixel_mm"] == pytest.approx(found["pixel_mm"], rel=0.1)  # the artery is 3 mm


def test_a_break_is_found_and_mended(client, cine):
    image = client.open(cine)
    broken = as_mask(client.post(image, "segment").json)
    broken[:, 78:83] = False
    read = client.send("POST", f"/api/images/{image}/read-mask", encoded(broken, "TIFF")).json
    assert np.array_equal(as_mask(read), broken)
    (place,) = client.post(image, "faults", **read).json["breaks"]
    assert place == pytest.approx([80, 128], abs=2)
    assert client.post(image, "refine", **read).json["components"] == 1


def test_a_mask_is_read_as_it_was_meant_and_the_answer_says_how(client, cine):
    image = client.open(cine)
    own = as_mask(client.post(image, "segment").json)
    faint = as_text((cv2.blur(own * 1.0, (3, 3)) * 115).astype(np.uint8))
    for route in ("refine", "measure", "regions", "faults"):
        assert client.post(image, route, mask=as_text(~own)).json["warnings"] == ["mask_inverted"]
        cut = client.post(image, route, mask=faint, threshold=0.2)
        assert cut.json["warnings"] == ["mask_thresholded"]
    answer = client.post(image, "ask", prompt="How many components?", masks=[as_text(~own)]).json
    assert (answer["value"], answer["warnings"]) == (count_components(own), ["mask_inverted"])
    read = client.send("POST", f"/api/images/{image}/read-mask?threshold=0.2", b64decode(faint))
    assert dice(as_mask(read.json), own) > 95
    assert "inverted" in client.send("GET", "/api/warnings").json["mask_inverted"]


def test_an_upload_keeps_its_precision_shutter_and_aspect(client, model):
    grey = draw_angiogram(np.random.default_rng(0))[0][::2, :, 0]
    content = dicom(
        [grey * np.uint16(2)],
        WindowCenter=2048,
        WindowWidth=4096,
        PixelAspectRatio=[2, 1],
        ShutterShape="CIRCULAR",
        CenterOfCircularShutter=[100, 200],
        RadiusOfCircularShutter=170,
    )
    drawn = client.post(client.open(content), "segment").json
    assert drawn["warnings"] == ["shutter_applied", "pixels_not_square"]
    assert as_mask(drawn).any() and dice(as_mask(drawn), model.segment(content).mask) > 99.9


def test_regions_tell_components_and_loops_apart(client, cine):
    mask = np.zeros((256, 256), bool)
    mask[2:5, 2:5] = mask[20:61, 100:181] = True
    mask[30:51, 110:171] = False
    found = client.post(client.open(cine), "regions", mask=as_text(mask)).json
    assert (found["components"], found["loop_places"]) == (2, [[140, 40, 21 * 61]])
    labels = read_image(b64decode(found["labels"]))[..., 0] // LABEL_STEP
    assert [labels[at] for at in ((0, 0), (20, 100), (3, 3), (40, 140))] == [0, 1, 2, 6]


@pytest.mark.parametrize("table", ["measurements", "segments", "profiles", "lesions"])
def test_a_name_stays_text_in_a_table(client, cine, table):
    content = client.post(client.open(cine), "table", table=table, name='=1+1,"é".dcm').content
    rows = list(csv.DictReader(content.decode("utf-8-sig").splitlines()))
    assert {(row["input"], row["frame"]) for row in rows} == {('\'=1+1,"é".dcm', "3")}


@pytest.mark.parametrize(
    ("route", "fields", "cause"),
    [
        ("segment", {"frame": 9}, "frames are 1 to 5"),
        ("segment", {"modality": "mri"}, "'modality' is not valid"),
        ("segment", {"promt": "veins"}, "'promt' is not valid"),
        ("ask", {"prompt": " "}, "The prompt is empty"),
        ("ask", {"prompt": "loops \ud83d?"}, "Character 7 of the prompt is not valid text"),
        ("segment", {"prompt": "\udce9"}, "Character 1 of the prompt is not valid text"),
        ("table", {"name": "\ud83d"}, "'name' is not valid"),
        ("measure", {"spacing": "\ud83d"}, "is not a size"),
        ("measure", {"\ud83d": 1}, "is not valid"),
        ("measure", {"spacing": "6um"}, "makes the view 1.54 mm wide"),
        ("refine", {"mask": as_text(np.zeros((256, 256), bool))}, "The mask is empty"),
        ("refine", {"mask": "abc"}, "'mask' is not valid"),
        ("regions", {"mask": as_text(np.eye(40, dtype=bool))}, "must be the same size"),
        ("measure", {"spacing": "6"}, "has no unit; write one, as in 6um."),
        ("measure", {"between": [[1, 2]]}, "'between' is not valid"),
    ],
)
def test_errors_are_sentences(client, cine, route, fields, cause):
    refusal = client.post(client.open(cine), route, **fields)
    message = refusal.json["message"]
    assert refusal.status == 422 and cause in message
    assert message[0].isupper() and message.endswith((".", "?"))


def test_every_route_is_described_with_its_types(client):
    paths = client.send("GET", "/openapi.json").json["paths"]
    replies = [operation["responses"] for path in paths.values() for operation in path.values()]
    contents = [reply["200"]["content"] for reply in replies if "204" not in reply]
    assert len(contents) > 10
    assert all(kind["schema"] for content in contents for kind in content.values())
    assert client.send("GET", "/docs").status == 404
