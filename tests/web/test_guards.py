"""Who is answered, and how much is held."""

import struct
import sys
import threading
import time
import zlib
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from dicom_files import encoded

from tubemllm.cli import main
from tubemllm.imaging.picture import Picture
from tubemllm.web.server import listen

BLANK = encoded(np.zeros((200, 200), np.uint8), "PNG")  # 120 kB once it is decoded
CHUNKED = {"Transfer-Encoding": "chunked"}


def is_open(client, image):
    return client.send("GET", f"/api/images/{image}/frames/1.png").status == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.test"},
        {"Host": "127.0.0.1.example.test"},
        {"Origin": "http://example.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_other_hosts_and_origins_are_refused(client, headers):
    assert client.send("GET", "/", **headers).status == 403
    assert client.send("POST", "/api/images", BLANK, **headers).status == 403


def test_its_own_page_is_answered_and_may_load_nothing_else(client):
    local = f"localhost:{client.port}"
    page = client.send("GET", "/", Host=local, Origin=f"http://{local}")
    policy = page.headers["Content-Security-Policy"]
    assert page.status == 200 and page.headers["Cache-Control"] == "no-store"
    assert policy.startswith("default-src 'none'")
    assert {rule.split(maxsplit=1)[1] for rule in policy.split(";")} == {"'none'", "'self'"}


def test_sizes_are_limited(serving):
    with serving(file_bytes=2000, json_bytes=100, pixels=50_000, stall_seconds=0.2) as client:
        declared = client.send("POST", "/api/images", **{"Content-Length": "2001"})
        streamed = client.send("POST", "/api/images", b"7d1\r\n" + bytes(2001) + b"\r\n", **CHUNKED)
        long_request = client.post(client.open(BLANK), "ask", prompt="a" * 100)
        wide = client.send("POST", "/api/images", encoded(np.zeros((200, 300), bool), "PNG"))
        stalled = client.send("POST", "/api/images", b"a", **{"Content-Length": "9"})
    assert {reply.status for reply in (declared, streamed, long_request, wide)} == {413}
    assert "the limit is 0.002 MB" in streamed.json["message"]
    assert "300×200" in wide.json["message"]
    assert stalled.status == 408


def test_decoded_size_counts_and_the_least_used_image_goes(serving, cine):
    with serving(stored_bytes=300_000) as client:
        first, second = client.open(BLANK), client.open(BLANK)
        assert is_open(client, first)
        third = client.open(BLANK)
        assert client.post(second, "segment").status == 410
        assert client.send("POST", "/api/images", cine).status == 413
        assert is_open(client, first) and is_open(client, third)
        assert client.send("DELETE", f"/api/images/{first}").status == 204
        assert not is_open(client, first)


def test_a_large_image_or_mask_is_refused_from_its_header(client):
    header = b"IHDR" + struct.pack(">II", 9999, 9999) + BLANK[24:29]
    # Decoding this would end in "truncated".
    large = BLANK[:12] + header + struct.pack(">I", zlib.crc32(header)) + BLANK[33:]
    header = header.replace(struct.pack(">I", 9999), struct.pack(">I", 30_000))
    huge = BLANK[:12] + header + struct.pack(">I", zlib.crc32(header)) + BLANK[33:]
    for content in (large, huge):
        as_image = client.send("POST", "/api/images", content)
        assert as_image.status == 413 and "40 megapixels" in as_image.json["message"]
    image, text = client.open(BLANK), b64encode(large).decode()
    as_masks = [client.post(image, route, mask=text) for route in ("refine", "measure", "regions")]
    for refusal in (client.send("POST", f"/api/images/{image}/read-mask", large), *as_masks):
        assert "9999×9999 pixels but the image is 200×200" in refusal.json["message"]


@pytest.mark.parametrize(
    ("limits", "most"), [({"requests_at_once": 2}, 2), ({"large_pixels": 30_000}, 1)], ids=str
)
def test_only_a_few_requests_work_at_once(serving, monkeypatch, limits, most):
    working, counts, pixels = set(), [], Picture.pixels

    def slowly(*arguments):
        working.add(threading.get_ident())
        time.sleep(0.05)
        counts.append(len(working))
        working.remove(threading.get_ident())
        return pixels(*arguments)

    monkeypatch.setattr(Picture, "pixels", slowly)
    with serving(**limits) as client, ThreadPoolExecutor(6) as users:
        images = set(users.map(client.open, [BLANK] * 6))
        assert len(images) == 6 and all(users.map(partial(is_open, client), images))
    assert max(counts) == most


def test_nothing_is_written_or_logged(serving, cine, capfd):
    written, is_watching = [], True

    def watch(event, details):
        is_write = event == "open" and set(details[1] or "") & set("wax+")
        if is_watching and is_write and "__pycache__" not in str(details[0]):
            written.append(details[0])

    sys.addaudithook(watch)  # it cannot be removed
    with serving() as client:
        image = client.open(cine + bytes(2_000_000))  # a form of this size would be spooled
        table = client.post(image, "table", name="Hidden Person.dcm")
        damaged = client.send("POST", "/api/images", cine[:300])
    is_watching = False
    assert (table.status, damaged.status, written) == (200, 422, [])
    assert capfd.readouterr() == ("", "")


def test_a_taken_port_is_explained(capsys):
    with listen(0) as taken:
        host, port = taken.getsockname()
        assert main(["serve", "--port", str(port), "--no-browser"]) == 2
    assert host == "127.0.0.1"
    assert f"port {port} is taken: choose another with --port" in capsys.readouterr().err
