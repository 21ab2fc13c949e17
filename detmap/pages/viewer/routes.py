"""What the server answers. It reads the page's files and the photos, and writes only a review list."""

from __future__ import annotations

import json
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache, partial
from importlib import resources
from typing import Any, TypeVar

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from detmap.errors import DetmapError
from detmap.io.pixels import UnreadablePhotoError
from detmap.pages.viewer import figures, gallery
from detmap.pages.viewer.content import Content
from detmap.pages.viewer.gate import Gate
from detmap.pages.viewer.query import THUMBNAIL, Decision, LabelsQuery, PhotoQuery, Query
from detmap.pages.viewer.review import Review
from detmap.pages.viewer.selection import Selection
from detmap.support.export import Columns, csv_lines
from detmap.support.parallel import using_threads

# Without a proxy, any other name means that some web site has pointed its own name at this machine.
_HOSTS = ["127.0.0.1", "localhost"]
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
}
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_THUMBNAILS_KEPT, _DECODED_AT_ONCE = 600, 2

Done = TypeVar("Done")


def application(
    content: Content, review: Review, threads: int | None, secret: str, *, any_host: bool
) -> Starlette:
    answers = _Answers(content, review, threads)
    routes = [
        *(
            Route(f"/api/{name}", answers.endpoint(name))
            for name in ("study", "overview", "gallery", "image")
        ),
        Route("/api/findings", answers.findings),
        Route("/api/costs", answers.costs),
        Route("/api/verdict", answers.verdict),
        Route("/api/ranking", answers.ranking),
        Route("/api/labels", answers.labels),
        Route("/api/decision", answers.decision, methods=["POST"]),
        Route("/api/effect", answers.effect),
        Route("/api/review.csv", answers.review_list),
        Route("/api/selection.csv", answers.selection),
        Route("/photos/{image}", answers.photo),
        *_page_files(),
    ]
    hosts = Middleware(TrustedHostMiddleware, allowed_hosts=["*"] if any_host else _HOSTS)
    served = Starlette(
        routes=routes,
        middleware=[hosts, Middleware(Gate, secret=secret)],
        exception_handlers={DetmapError: _refusal},
    )
    served.router.redirect_slashes = False  # it would redirect to a path without the secret
    return served


def _page_files() -> list[Route]:
    def send(content: bytes, kind: str, _: Request) -> Response:
        return Response(content, headers=_HEADERS, media_type=kind)

    routes = []
    for package in "detmap.pages.shared", "detmap.pages.viewer":
        for file in resources.files(package).joinpath("page").iterdir():
            if kind := _TYPES.get(file.name.rpartition(".")[2]):
                path = "/" + file.name.removesuffix("index.html")
                routes.append(Route(path, partial(send, file.read_bytes(), kind)))
    return routes


def _refusal(_: Request, error: Exception) -> Response:
    status = 404 if isinstance(error, UnreadablePhotoError) else 400
    return Response(str(error).encode(errors="backslashreplace"), status, _HEADERS, "text/plain")


def _json(document: Any) -> Response:
    return Response(json.dumps(document, allow_nan=False), 200, _HEADERS, "application/json")


def _download(columns: Columns, name: str) -> Response:
    saving = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(csv_lines(columns), 200, _HEADERS | saving, "text/csv")


class _Answers:
    def __init__(self, content: Content, review: Review, threads: int | None) -> None:
        self._content, self._threads, self._run = content, threads, secrets.token_hex(4)
        self._review = review
        self._costs = lru_cache(100)(partial(figures.ap_lost, content))
        self._verdict = cache(partial(figures.verdict, content))
        self._ranking = cache(partial(figures.ranking, content))
        self._advice = cache(partial(figures.advice, content))
        self._thumbnail = lru_cache(_THUMBNAILS_KEPT)(content.photos.jpeg)
        # A lock would let the server's forty threads take turns, and each would keep its own memory.
        self._selecting = ThreadPoolExecutor(1)
        self._advising = ThreadPoolExecutor(1)
        self._decoding = ThreadPoolExecutor(_DECODED_AT_ONCE)

    def _on(self, workers: ThreadPoolExecutor, work: Callable[[], Done]) -> Done:
        def with_threads() -> Done:
            with using_threads(self._threads):
                return work()

        return workers.submit(with_threads).result()

    def endpoint(self, name: str) -> Callable[[Request], Response]:
        answer: Callable[[Query], dict[str, Any]] = {
            "study": lambda _: figures.constants(self._content),
            "overview": lambda query: figures.overview(self._content, query) | self._page(query),
            "gallery": self._page,
            "image": lambda query: gallery.large(self._selected(query), self._run),
        }[name]

        def respond(request: Request) -> Response:
            query = Query.of(request.query_params)
            totals = partial(figures.totals, self._content, query)
            return _json(self._on(self._selecting, lambda: answer(query) | {"totals": totals()}))

        return respond

    def _selected(self, query: Query) -> Selection:
        return Selection(self._content, query)

    def _page(self, query: Query) -> dict[str, Any]:
        return gallery.page(self._selected(query), self._run)

    def findings(self, request: Request) -> Response:
        model = self._content.shown(Query.of(request.query_params))[-1]
        return _json(self._on(self._advising, partial(self._advice, model)))

    def costs(self, request: Request) -> Response:
        query = Query.of(request.query_params)
        model = self._content.shown(query)[-1]
        return _json(self._on(self._advising, partial(self._costs, model, query.iou)))

    def verdict(self, request: Request) -> Response:
        shown = self._content.shown(Query.of(request.query_params))
        return _json(
            self._on(self._advising, partial(self._verdict, *shown)) if shown[1:] else None
        )

    def ranking(self, _: Request) -> Response:
        return _json(self._on(self._advising, self._ranking))

    def labels(self, request: Request) -> Response:
        query = LabelsQuery.of(request.query_params)
        source = gallery.photo_source(THUMBNAIL, self._run)
        return _json(self._on(self._selecting, partial(self._review.page, query, source)))

    def decision(self, request: Request) -> Response:
        given = Decision.of(request.query_params)
        return _json(
            self._on(self._selecting, partial(self._review.decide, given.issue, given.decision))
        )

    def effect(self, _: Request) -> Response:
        return _json(self._on(self._advising, self._review.effect))

    def review_list(self, _: Request) -> Response:
        return _download(self._on(self._selecting, self._review.table), "review.csv")

    def selection(self, request: Request) -> Response:
        query = Query.of(request.query_params)
        columns = self._on(self._selecting, lambda: gallery.table(self._selected(query)))
        return _download(columns, "selection.csv")

    def photo(self, request: Request) -> Response:
        number, asked = request.path_params["image"], PhotoQuery.of(request.query_params)
        if not (
            number.isdecimal()
            and len(number) < 12
            and int(number) < len(self._content.comparison.images)
        ):
            raise UnreadablePhotoError("there is no such image")
        small = asked.side <= THUMBNAIL
        make = self._thumbnail if small else self._content.photos.jpeg
        jpeg = self._on(self._decoding, lambda: make(int(number), asked.side, asked.part))
        return Response(
            jpeg, 200, _HEADERS | {"Cache-Control": "private, max-age=3600"}, "image/jpeg"
        )
