"""The page and the API, as one application."""

import mimetypes
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from tubemllm.api import TubeMLLM
from tubemllm.cohort.review import Review
from tubemllm.web import reviewing
from tubemllm.web.guard import Guard
from tubemllm.web.problems import explain_failures
from tubemllm.web.routes import router
from tubemllm.web.store import Limits, Store

PAGE = Path(__file__).with_name("page")


def make_app(model: TubeMLLM, limits: Limits | None = None) -> FastAPI:
    """Build the application around a loaded model."""
    return _with_page(_make_api(model, limits or Limits(), None))


def make_review_app(model: TubeMLLM, model_hash: str, review: Review, token: str) -> FastAPI:
    """Build the same with a cohort's review in front. It answers only those who have the token."""
    app = _make_api(model, Limits(), token)
    app.state.review, app.state.model_hash = review, model_hash
    app.include_router(reviewing.router)
    app.get("/", include_in_schema=False)(lambda: FileResponse(PAGE / "review.html"))
    return _with_page(app)


def _make_api(model: TubeMLLM, limits: Limits, token: str | None) -> FastAPI:
    model.remembered_images = limits.encoded_images
    # FastAPI's documentation pages load their scripts from the internet.
    app = FastAPI(title="TubeMLLM", version=version("tubemllm"), docs_url=None, redoc_url=None)
    app.state.model, app.state.store = model, Store(limits)
    app.add_middleware(Guard, limits=limits, token=token)
    explain_failures(app)
    app.include_router(router)
    return app


def _with_page(app: FastAPI) -> FastAPI:
    # Windows' registry may call it plain text, which a browser will not run.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/", StaticFiles(directory=PAGE, html=True))
    return app
