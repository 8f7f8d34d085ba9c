"""A page's JSON API, which a web server or a browser's worker answers."""

from collections.abc import Mapping

from fastapi import APIRouter, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.types import HTTPExceptionHandler


def new_api(
    name: str, routers: Mapping[str, APIRouter], statuses: Mapping[type[Exception], int]
) -> FastAPI:
    """Return an app with these routers, by title. Exceptions in `statuses` reach the user."""
    app = FastAPI(title=f"VisionAir {name}", docs_url=None, redoc_url=None)
    app.add_exception_handler(RequestValidationError, _answer_invalid)
    for kind, status in statuses.items():
        app.add_exception_handler(kind, _answer_with_message(status))
    for title, router in routers.items():
        app.include_router(router, prefix="/api", tags=[title])
    return app


def _answer_with_message(status: int) -> HTTPExceptionHandler:
    async def handle(request: Request, error: Exception) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, status)

    return handle


async def _answer_invalid(request: Request, error: Exception) -> JSONResponse:
    """Refuse an invalid request in one line, without echoing its input."""
    assert isinstance(error, RequestValidationError)
    first = error.errors()[0]
    return JSONResponse({"detail": f"{first['loc'][-1]}: {first['msg']}"}, 422)
