"""The page's files, and what it fetches. No program but the page should rely on these routes."""

from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path

import msgspec
from aiohttp import web

from berth.tools.ui.abridging import abridged
from berth.tools.ui.answering import Answerer, Message
from berth.tools.ui.feeds import Feed
from berth.tools.ui.gauges import Gauges
from berth.tools.ui.guard import Guard
from berth.tools.ui.picture import Picture
from berth.tools.ui.questions import Question, Rebalance

_PAGE = Path(__file__).with_name("page")
#: A pasted manifest is the largest.
_MOST_REQUEST_BYTES = 8 * 2**20
_MOST_NOTES = 30


@dataclass(frozen=True)
class Site:
    guard: Guard
    picture: Picture
    feed: Feed
    gauges: Gauges
    answerer: Answerer
    #: Jaeger's address, or "".
    jaeger: str
    notes: list[str]

    def app(self) -> web.Application:
        app, root = web.Application(client_max_size=_MOST_REQUEST_BYTES), f"/{self.guard.token}"
        self.guard.protect(app)
        app.add_routes(
            [
                web.get("/", self._index),
                web.static(f"{root}/page", _PAGE),
                web.get(f"{root}/map", self._map),
                web.get(f"{root}/gauge", self._gauge),
                web.get(f"{root}/node", self._node),
                web.get(f"{root}/workload", self._workload),
                web.get(f"{root}/search", self._search),
                web.post(f"{root}/ask", self._ask),
            ]
        )
        return app

    async def _index(self, request: web.Request) -> web.Response:
        page = (_PAGE / "index.html").read_text(encoding="utf-8")
        return web.Response(text=page.replace("TOKEN", self.guard.token), content_type="text/html")

    async def _map(self, request: web.Request) -> web.Response:
        since, feed = request.query.get("since", ""), self.feed
        version = int(since) if since.isdecimal() and len(since) < 20 else 0
        return _json(
            {
                "map": self.picture.tiles(request.query.get("label", ""), version),
                "health": feed.health,
                "origin": feed.origin,
                "is_live": feed.is_live,
                "gauges": list(self.gauges.offered()),
                "jaeger": self.jaeger,
                "notes": [*self.notes, *feed.notes][:_MOST_NOTES],
            }
        )

    async def _gauge(self, request: web.Request) -> web.Response:
        figure = await self.gauges.read(request.query.get("name", ""))
        return _json(figure and figure._asdict())

    async def _node(self, request: web.Request) -> web.Response:
        found = self.picture.node(request.query.get("name", ""))
        return _json(found and abridged(msgspec.to_builtins(found), {"pods": 1000, "labels": 500}))

    async def _workload(self, request: web.Request) -> web.Response:
        return _json(self.picture.workload(request.query.get("name", "")))

    async def _search(self, request: web.Request) -> web.Response:
        return _json(self.picture.search(request.query.get("text", "")))

    async def _ask(self, request: web.Request) -> web.StreamResponse:
        """A line of JSON for each message. The work ends when the page hangs up."""
        try:
            question: Question = msgspec.json.decode(await request.read(), type=Question)
        except (msgspec.MsgspecError, UnicodeError) as error:
            return web.Response(status=400, text=f"That cannot be asked: {error}.")
        response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
        await response.prepare(request)
        async with aclosing(self.answerer.answer(question)) as messages:
            async for message in messages:
                if isinstance(question, Rebalance):
                    self._add_requests(message)
                await response.write(msgspec.json.encode(message) + b"\n")
        return response

    def _add_requests(self, message: Message) -> None:
        """The page draws each wave of a plan from these. Moves refer to them by number."""
        if (answer := message.get("answer")) is None:
            return
        numbers: dict[tuple[tuple[str, int], ...], int] = {}
        for move in answer["moves"]:
            requests = tuple(self.picture.requests_of(move["pod"]).items())
            move["requests"] = numbers.setdefault(requests, len(numbers))
        answer["requests"] = [dict(each) for each in numbers]


def _json(value: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), content_type="application/json")
