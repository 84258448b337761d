"""The HTTP application."""

import pkgutil
from importlib import import_module
from importlib.metadata import version

from fastapi import APIRouter, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from fastapi_offline import FastAPIOffline
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from core.errors import UserError
from service import api
from service.api import access, dashboard
from service.api.common import describe_problems
from service.api.openapi import extend_openapi
from service.live.runtime import PlantRuntime
from service.store.database import StorageError

MAX_BODY_BYTES = 256 * 1024


def create_app(runtime: PlantRuntime, access_policy: access.AccessPolicy) -> FastAPI:
    app: FastAPI = FastAPIOffline(
        redoc_url=None,
        title="Steelsight",
        version=version("steelsight"),
        description="A bad reading's values are null. Check `quality` before you act on a value.",
        swagger_ui_parameters={"validatorUrl": None},
        responses=describe_problems(400, 422),
    )
    app.state.runtime, app.state.access_policy = runtime, access_policy
    for router in _discover_routers():
        app.include_router(router)
    dashboard.mount_dashboard(app)
    extend_openapi(app)
    app.add_exception_handler(UserError, _build_error_response)
    app.add_exception_handler(RequestValidationError, _build_error_response)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    app.add_middleware(access.AccessMiddleware, access_policy=access_policy)
    return app


def _discover_routers() -> list[APIRouter]:
    """Return the `router` of each module in this package that defines one, by module name."""
    modules = (
        import_module(f"{api.__name__}.{module.name}")
        for module in pkgutil.iter_modules(api.__path__)
    )
    return [module.router for module in modules if hasattr(module, "router")]


async def _build_error_response(request: Request, error: Exception) -> Response:
    detail = str(error)
    if isinstance(error, RequestValidationError):
        # The input is omitted: FastAPI's default handler cannot serialise a NaN.
        detail = "; ".join(
            f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
            for problem in error.errors()[:5]
        )
        if "json" not in request.headers.get("content-type", "json"):
            detail += ". Send JSON, with `Content-Type: application/json`."
    status_code = 503 if isinstance(error, StorageError) else 422
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status_code)
