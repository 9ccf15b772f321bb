"""Turns every failure into a JSON message of whole sentences."""

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from tubemllm.errors import InputError
from tubemllm.web.store import TooLargeError

ROUTING = {404: "There is nothing at this address.", 405: "This address takes another method."}


class Problem(BaseModel):
    message: str


def problem(status: int, message: str) -> JSONResponse:
    """Make the response for a failure."""
    return JSONResponse({"message": message}, status)


def as_sentence(text: str) -> str:
    """Give a message a capital and a full stop."""
    return text and text[0].upper() + text[1:] + "." * (text[-1] not in ".?")


def explain_failures(app: FastAPI) -> None:
    """Register a handler for each kind of failure."""

    @app.exception_handler(InputError)
    async def bad_input(_: Request, error: InputError) -> JSONResponse:
        return problem(413 if isinstance(error, TooLargeError) else 422, as_sentence(str(error)))

    @app.exception_handler(RequestValidationError)
    async def bad_request(_: Request, error: RequestValidationError) -> JSONResponse:
        first = error.errors()[0]
        name = next(part for part in reversed(first["loc"]) if isinstance(part, str))
        return problem(422, as_sentence(f"the request's {name!r} is not valid: {first['msg']}"))

    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> JSONResponse:
        return problem(error.status_code, ROUTING.get(error.status_code, as_sentence(error.detail)))

    @app.exception_handler(ClientDisconnect)
    async def abandoned(_: Request, error: ClientDisconnect) -> JSONResponse:
        return problem(400, "The upload was broken off.")

    @app.exception_handler(OSError)
    async def unstored(_: Request, error: OSError) -> JSONResponse:
        return problem(500, f"A file could not be read or written: {error.strerror}.")

    @app.exception_handler(Exception)
    async def fault(_: Request, error: Exception) -> JSONResponse:
        return problem(500, "TubeMLLM failed on this request. Its terminal shows the cause.")
