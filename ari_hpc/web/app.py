"""What the dashboard's page may ask for and do."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from ari_hpc.checkpoint.events import Steering
from ari_hpc.checkpoint.find import all_runs
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import Backend
from ari_hpc.errors import BadInput
from ari_hpc.operations import steering
from ari_hpc.operations.following import Follower
from ari_hpc.operations.runs import Run, start_run
from ari_hpc.settings.fields import absolute
from ari_hpc.text import one_line
from ari_hpc.web.grade_view import grade_view
from ari_hpc.web.guard import Guard
from ari_hpc.web.node_view import diff_view, node_view
from ari_hpc.web.page import as_json, page
from ari_hpc.web.paper_view import paper_view
from ari_hpc.web.run_view import UNREADABLE, Json, RunView


class Order(BaseModel):
    """All that a form can send."""

    wish: Steering = Steering()
    settings: str = ""  # a KEY=VALUE on each line
    experiment: str = ""
    backend: Backend = "local"

    @property
    def values(self) -> dict[str, str]:
        return steering.settings_in([line for line in self.settings.splitlines() if line.strip()])


class Dashboard:
    def __init__(self, workspace: Path, named: PathManager | None) -> None:
        """The `named` run may lie outside the workspace."""
        self.workspace, self.named = workspace, named
        self._views: dict[Path, RunView] = {}
        self._locks: dict[Path, threading.Lock] = {}

    def list_runs(self) -> list[Json]:
        summaries = []
        for run in reversed(self._runs()):
            try:
                summaries.append(self.look(run, RunView.summary))
            except UNREADABLE as error:
                summaries.append({"id": run, "state": "damaged", "goal": one_line(str(error), 200)})
        return summaries

    def look(self, run: str, at: Callable[[RunView], Any]) -> Any:
        paths = self._paths(run)
        with self._locks.setdefault(paths.root, threading.Lock()):
            view = self._views.get(paths.root)
            if view is None or view.run.journal.was_replaced():
                view = self._views[paths.root] = RunView(paths)
            return at(view.refresh())

    def overview(self, run: str, seen: str = "") -> Response:
        # Written out under the lock, since it holds parts of the live state.
        return _answer(self.look(run, lambda view: as_json(view.overview(seen))))

    def node(self, run: str, node: str) -> Any:
        return self.look(run, lambda view: node_view(view.run, node))

    def diff(self, run: str, base: str, other: str) -> Any:
        return self.look(run, lambda view: diff_view(view.run, base, other))

    def paper(self, run: str) -> Json | None:
        return paper_view(self._paths(run))

    def pdf(self, run: str) -> Response:
        return Response(self._paths(run).paper.pdf.read_bytes(), media_type="application/pdf")

    def grade(self, run: str) -> Json | None:
        return grade_view(self._paths(run))

    def start(self, order: Order) -> Json:
        if not order.experiment.strip():
            raise BadInput("No experiment is named.", "Give its folder's path.")
        folder = absolute(order.experiment.strip())
        run = start_run(folder, order.values, backend=order.backend, workspace=self.workspace)
        return {"run": run.id}

    def steer(self, run: str, order: Order) -> Json:
        wish = order.wish.model_copy(update={"settings": order.values})
        return {"said": " ".join(steering.steer(Follower(self._paths(run)).caught_up(), wish))}

    def cancel(self, run: str, order: Order) -> Json:
        Run(self._paths(run)).cancel()
        return {"said": "Cancelled. It can be resumed."}

    def resume(self, run: str, order: Order) -> Json:
        Run(self._paths(run)).resume(order.values)
        return {"said": "It goes on."}

    def _runs(self) -> dict[str, PathManager]:
        runs = [*all_runs(self.workspace), *filter(None, [self.named])]
        return {paths.run_id: paths for paths in runs}

    def _paths(self, run: str) -> PathManager:
        """Only by its exact id, so that no request can name a path."""
        if paths := self._runs().get(run):
            return paths
        raise BadInput(f"There is no run {run} here.")


def dashboard_app(board: Dashboard, token: str) -> Starlette:
    html = page("ari-hpc")
    routes = [
        Route("/", lambda _: HTMLResponse(html)),
        _route("GET", "/runs", board.list_runs),
        _route("GET", "/runs/{run}", board.overview),
        _route("GET", "/runs/{run}/since/{seen}", board.overview),
        _route("GET", "/runs/{run}/nodes/{node}", board.node),
        _route("GET", "/runs/{run}/diff/{base}/{other}", board.diff),
        _route("GET", "/runs/{run}/paper", board.paper),
        _route("GET", "/runs/{run}/paper.pdf", board.pdf),
        _route("GET", "/runs/{run}/grade", board.grade),
        _route("POST", "/runs", board.start),
        _route("POST", "/runs/{run}/steer", board.steer),
        _route("POST", "/runs/{run}/cancel", board.cancel),
        _route("POST", "/runs/{run}/resume", board.resume),
    ]
    middleware = [Middleware(Guard, token), Middleware(GZipMiddleware, compresslevel=1)]
    return Starlette(routes=routes, middleware=middleware)


def _route(method: str, path: str, action: Callable[..., object]) -> Route:
    async def endpoint(request: Request) -> Response:
        arguments = dict(request.path_params)
        try:
            if method == "POST":
                arguments["order"] = Order.model_validate_json(await request.body())
            result = await run_in_threadpool(action, **arguments)
        except UNREADABLE as error:
            return _answer(as_json({"error": str(error)}), 400)
        return result if isinstance(result, Response) else _answer(as_json(result))

    return Route(path, endpoint, methods=[method])


def _answer(content: bytes, status: int = 200) -> Response:
    return Response(content, status, media_type="application/json")
