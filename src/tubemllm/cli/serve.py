"""`tubemllm serve`, which opens the local page, or the review of a cohort."""

import gc
import secrets
import threading
import webbrowser
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from tubemllm.api import TubeMLLM
from tubemllm.cohort.review import Review
from tubemllm.errors import InputError
from tubemllm.models.locate import model_hash
from tubemllm.web.app import make_app, make_review_app
from tubemllm.web.server import address_of, listen, make_server


def serve(options: Namespace) -> int:
    with ExitStack() as stack:
        listener = stack.enter_context(listen(options.port))
        address = start = address_of(listener)
        if options.folder:
            gc.disable()  # it would double the time that a large cohort takes to open
            stack.callback(gc.enable)
            review, token = stack.enter_context(Review(options.folder)), secrets.token_hex(24)
            app = make_review_app(*_model_for(review, options), review, token)
            gc.freeze()
            gc.enable()
            address += f"/?token={token}"
            start = _redirection(address, Path(stack.enter_context(TemporaryDirectory())))
        else:
            app = make_app(TubeMLLM.load(options.model, device=options.device))
        print(f"TubeMLLM is at {address} (Ctrl+C stops it)", flush=True)
        if options.browser:
            # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=[start], daemon=True).start()
        make_server(app).run([listener])
    return 0


def _model_for(review: Review, options: Namespace) -> tuple[TubeMLLM, str]:
    """Load the run's own model, unless another is asked for."""
    name, keep = options.model or review.settings.model, review.settings.keep_ungradable
    try:
        return TubeMLLM.load(name, device=options.device, keep_ungradable=keep), model_hash(name)
    except InputError as error:
        if options.model:
            raise
        raise InputError(f"{error}. The run used this model: find it with --model") from error


def _redirection(address: str, private: Path) -> str:
    """Write a page that leads to the address. Other users could read it in a command line."""
    page = private / "review.html"
    page.write_text(f'<meta http-equiv="refresh" content="0;url={address}">', "utf-8")
    return page.as_uri()
