"""`tubemllm serve`, which opens the local page."""

import threading
import webbrowser
from argparse import Namespace

from tubemllm.api import TubeMLLM
from tubemllm.web.app import make_app
from tubemllm.web.server import address_of, listen, make_server


def serve(options: Namespace) -> int:
    with listen(options.port) as listener:
        app = make_app(TubeMLLM.load(options.model, device=options.device))
        address = address_of(listener)
        print(f"TubeMLLM is at {address} (Ctrl+C stops it)", flush=True)
        if options.browser:
            # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        make_server(app).run([listener])
    return 0
