"""Fills in a template, and sends it with a policy under which only our own script can run."""

import base64
import functools
import hashlib
from importlib.resources import files
from typing import Any
from urllib.parse import quote

import jinja2
from starlette.responses import HTMLResponse

from karmed.checks import printable

ASSETS = {
    kind: files(__package__).joinpath(name).read_text("utf-8")
    for kind, name in (("style", "style.css"), ("script", "script.js"))
}
TITLES = {404: "Nothing is here", 503: "The store cannot be reached"}


def _allowed(kind: str) -> str:
    digest = base64.b64encode(hashlib.sha256(ASSETS[kind].encode()).digest()).decode()
    return f"{kind}-src 'sha256-{digest}'"


POLICY = (
    "default-src 'none'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'self'"
)
HEADERS = {
    "content-security-policy": "; ".join(
        [POLICY, "frame-ancestors 'none'", *map(_allowed, ASSETS)]
    ),
    "referrer-policy": "no-referrer",
}


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(ASSETS, zip=zip)
    templates.filters["segment"] = functools.partial(quote, safe="")
    templates.filters["text"] = lambda arm: printable(str(arm))
    templates.filters["counted"] = lambda n, noun: f"{n:,} {noun}{'s' * (n != 1)}"
    return templates


def rendered(template: str, **values: Any) -> str:
    return _templates().get_template(f"{template}.html").render(values)


def page(html: str, status: int = 200) -> HTMLResponse:
    return HTMLResponse(html, status, HEADERS)


def sign_in_page() -> HTMLResponse:
    return HTMLResponse(rendered("sign_in"), 401, HEADERS | {"www-authenticate": "Bearer"})


def error_page(status: int, message: str) -> HTMLResponse:
    title = TITLES.get(status, "This page cannot be shown")
    return page(rendered("error", title=title, message=message), status)
