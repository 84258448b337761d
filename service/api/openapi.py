"""Additions to the generated OpenAPI document, so that /docs can send working requests."""

from typing import Any

from fastapi import FastAPI

_SECURITY_SCHEMES = {
    "token": {
        "type": "http",
        "scheme": "bearer",
        "description": "From `steelsight token create`. Not needed on loopback by default.",
    }
}


def extend_openapi(app: FastAPI) -> None:
    generate_document = app.openapi

    def get_document() -> dict[str, Any]:
        document = generate_document()
        # AccessMiddleware checks the token, so no route declares it.
        document["components"]["securitySchemes"] = _SECURITY_SCHEMES
        document["security"] = [{"token": []}, {}]
        for operations in document["paths"].values():
            for operation in operations.values():
                for body in operation.get("requestBody", {}).get("content", {}).values():
                    # For a mapping, Swagger UI invents keys, which would be stored as signals.
                    if body["schema"].get("type") == "object":
                        body.setdefault("example", {})
        return document

    app.openapi = get_document  # type: ignore[method-assign]
