import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message
from http.client import HTTPConnection

import numpy as np
import pytest
from biomarkers.tubes import image_of, narrowed, straight
from dicom_files import dicom

from tubemllm import TubeMLLM
from tubemllm.web.app import make_app
from tubemllm.web.server import HOST, address_of, listen, make_server
from tubemllm.web.store import Limits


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


@pytest.fixture(scope="session")
def serving():
    """Starts real servers on free ports. Their model is their own, as they change its memory."""
    model = TubeMLLM.load(threads=1)

    @contextmanager
    def start(**limits):
        with listen(0) as listener:
            server = make_server(make_app(model, Limits(**limits)))
            thread = threading.Thread(target=server.run, args=[[listener]])
            client = Client(listener)
            thread.start()
            try:
                yield client
            finally:
                server.should_exit = True
                thread.join()

    return start


@pytest.fixture(scope="session")
def client(serving):
    with serving() as started:
        yield started


@pytest.fixture(scope="session")
def cine():
    """Of five frames, the third is best filled. Its artery, along y = 128, narrows by half."""
    artery = straight(220)
    filled = image_of([(artery, narrowed(artery, 12, 50))], noise=2)[..., 0].astype(float)
    empty = np.tile(filled[:32], (8, 1))
    frames = [empty + share * (filled - empty) for share in (0, 0.5, 1, 0.7, 0.2)]
    return dicom([frame.round().astype(np.uint8) for frame in frames], PixelSpacing=[0.25, 0.25])
