"""Serves the dashboard's files."""

from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

STATIC_DIRECTORY = Path(__file__).parents[1] / "dashboard"
# Same-origin resources only; Trusted Types keeps strings from being parsed as HTML or script.
CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'self'; require-trusted-types-for 'script'"
)


class _DashboardFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["content-security-policy"] = CONTENT_SECURITY_POLICY
        return response


def mount_dashboard(app: FastAPI) -> None:
    files = _DashboardFiles(directory=STATIC_DIRECTORY)

    @app.get("/", include_in_schema=False)
    async def get_index_page(request: Request) -> Response:
        return await files.get_response("index.html", request.scope)

    app.mount("/dashboard", files)
