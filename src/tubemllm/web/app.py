"""The page and the API, as one application."""

import mimetypes
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from tubemllm.api import TubeMLLM
from tubemllm.web.guard import Guard
from tubemllm.web.problems import explain_failures
from tubemllm.web.routes import router
from tubemllm.web.store import Limits, Store

PAGE = Path(__file__).with_name("page")


def make_app(model: TubeMLLM, limits: Limits | None = None) -> FastAPI:
    """Build the application around a loaded model."""
    limits = limits or Limits()
    model.remembered_images = limits.encoded_images
    # FastAPI's documentation pages load their scripts from the internet.
    app = FastAPI(title="TubeMLLM", version=version("tubemllm"), docs_url=None, redoc_url=None)
    app.state.model, app.state.store = model, Store(limits)
    app.add_middleware(Guard, limits=limits)
    explain_failures(app)
    app.include_router(router)
    # Windows' registry may call it plain text, which a browser will not run.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/", StaticFiles(directory=PAGE, html=True))
    return app
