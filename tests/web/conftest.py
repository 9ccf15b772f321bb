import json
import shutil
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest
from biomarkers.tubes import image_of, narrowed, straight
from dicom_files import dicom
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tubemllm import TubeMLLM
from tubemllm.cli import main
from tubemllm.cohort import workers
from tubemllm.cohort.review import Review
from tubemllm.datasets.drawn import draw_angiogram
from tubemllm.models.locate import model_hash
from tubemllm.pipeline.steps import Pipeline
from tubemllm.web.app import make_app, make_review_app
from tubemllm.web.server import HOST, address_of, listen, make_server
from tubemllm.web.store import Limits

TOKEN = "secret"
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@dataclass
class Received:
    status: int
    headers: Message
    content: bytes

    @property
    def json(self):
        return json.loads(self.content)


class Client:
    def __init__(self, listener):
        self.address, self.port = address_of(listener), listener.getsockname()[1]

    def send(self, method, path, body=None, **headers):
        connection = HTTPConnection(HOST, self.port, timeout=60)
        try:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return Received(response.status, response.headers, response.read())
        finally:
            connection.close()

    def open(self, content):
        return self.send("POST", "/api/images", content).json["id"]

    def post(self, image, route, **fields):
        headers = {"Content-Type": "application/json"}
        return self.send("POST", f"/api/images/{image}/{route}", json.dumps(fields), **headers)


@contextmanager
def running(app):
    with listen(0) as listener:
        server = make_server(app)
        thread = threading.Thread(target=server.run, args=[[listener]])
        client = Client(listener)
        thread.start()
        try:
            yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="session")
def served_model():
    """The servers' own, as they change its memory."""
    return TubeMLLM.load(threads=1)


@pytest.fixture(scope="session")
def serving(served_model):
    """Starts real servers on free ports."""
    return lambda **limits: running(make_app(served_model, Limits(**limits)))


@pytest.fixture
def reviewing(served_model):
    """Starts the review of the folder `out`."""

    @contextmanager
    def start():
        with Review(Path("out")) as review:
            app = make_review_app(served_model, model_hash(None), review, TOKEN)
            with running(app) as client:
                yield client

    return start


@pytest.fixture
def cohort(tmp_path, monkeypatch, served_model, cine):
    """Runs a command into `out`, on a list of two stills, a cine, a blank and a missing file."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(workers, "in_processes", lambda s, i, _: workers.in_this_process(s, i))
    for module in ("work", "corrections"):
        monkeypatch.setattr(f"tubemllm.cohort.{module}.load_model", lambda *_: served_model)
    for seed, name in enumerate(("a.png", "b.png"), 1):
        Image.fromarray(draw_angiogram(np.random.default_rng(seed))[0]).save(name)
    Image.new("L", (64, 64)).save("blank.png")
    Path("run.dcm").write_bytes(cine)
    Path("list.csv").write_text(
        "id,path\nP1,a.png\nP2,b.png\nP3,run.dcm\nP4,blank.png\nP5,no.png\n"
    )
    return lambda command, *more: main([command, "list.csv", "-o", "out", *more])


@pytest.fixture(scope="module")
def chromium():
    """Starts a browser with a profile on disk, as a user's has."""
    path = shutil.which("chromium")
    assert path, "these tests need `chromium` on PATH: apt-get install chromium"
    expect.set_options(timeout=30_000)
    options = {"executable_path": path, "args": FLAGS, "viewport": {"width": 1280, "height": 760}}
    with sync_playwright() as playwright:
        yield partial(playwright.chromium.launch_persistent_context, **options)


@pytest.fixture
def blank_page(chromium, tmp_path):
    """No journey may throw, break the page's policy, or reach for another server."""
    with chromium(tmp_path / "profile") as browser:
        page, faults, addresses = browser.pages[0], [], []
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda request: addresses.append(request.url))
        yield page
    assert not faults
    assert all(each.removeprefix("blob:").startswith(f"http://{HOST}:") for each in addresses)


@pytest.fixture
def page(blank_page, client):
    blank_page.goto(client.address)
    return blank_page


@pytest.fixture(scope="session")
def client(serving):
    with serving() as started:
        yield started


@pytest.fixture(autouse=True)
def drawn_artery_is_found(monkeypatch):
    """The cine's bare tube is like nothing that a model is trained on, so its mask is its shadow.

    Tests can then count its pieces with any weights. All other images get the model's own mask.
    """
    predict = Pipeline.predict

    def by_shadow(self, structure, reconnect=True, prompt=None):
        if structure != "vessels" or self.scaled.image_shape not in ((256, 256), (128, 256)):
            return predict(self, structure, reconnect, prompt)
        grey = self.scaled.pixels[..., 0].astype(np.float32)
        shadow = (np.median(grey, 0) - grey) / 40 - 0.5
        return self._reconnect(shadow.clip(0, 1), structure, reconnect)

    monkeypatch.setattr(Pipeline, "predict", by_shadow)


@pytest.fixture(scope="session")
def cine():
    """Of five frames, the third is best filled. Its artery, along y = 128, narrows by half."""
    artery = straight(220)
    filled = image_of([(artery, narrowed(artery, 12, 50))], noise=2)[..., 0].astype(float)
    empty = np.tile(filled[:32], (8, 1))
    frames = [empty + share * (filled - empty) for share in (0, 0.5, 1, 0.7, 0.2)]
    return dicom([frame.round().astype(np.uint8) for frame in frames], PixelSpacing=[0.25, 0.25])
