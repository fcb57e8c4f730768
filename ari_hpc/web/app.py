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

from ari_hpc.checkpoint.paths import PathManager, all_runs
from ari_hpc.domain.events import Steering
from ari_hpc.errors import BadInput
from ari_hpc.runs import steering
from ari_hpc.runs.run import Run, start_run
from ari_hpc.settings.fields import absolute
from ari_hpc.text import one_line
from ari_hpc.web.page import as_json, page
from ari_hpc.web.paper_view import paper_view
from ari_hpc.web.run_view import UNREADABLE, Json, RunView, diff_view, grade_view, node_view
from ari_scheduler import Backend


class FormData(BaseModel):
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
                summaries.append(self._with_view(run, RunView.summary))
            except UNREADABLE as error:
                summaries.append({"id": run, "state": "damaged", "goal": one_line(str(error), 200)})
        return summaries

    def _with_view(self, run: str, at: Callable[[RunView], Any]) -> Any:
        paths = self._paths(run)
        with self._locks.setdefault(paths.root, threading.Lock()):
            view = self._views.get(paths.root)
            if view is None or view.run.journal.was_replaced():
                view = self._views[paths.root] = RunView(paths)
            return at(view)

    def overview(self, run: str, seen: str = "") -> Response:
        # Written out under the lock, since it holds parts of the live state.
        return _answer(self._with_view(run, lambda view: as_json(view.overview(seen))))

    def node(self, run: str, node: str) -> Any:
        return self._with_view(run, lambda view: node_view(view.run.refresh(), node))

    def diff(self, run: str, base: str, other: str) -> Any:
        return self._with_view(run, lambda view: diff_view(view.run.refresh(), base, other))

    def paper(self, run: str) -> Json | None:
        return paper_view(self._paths(run))

    def pdf(self, run: str) -> Response:
        return Response(self._paths(run).paper.pdf.read_bytes(), media_type="application/pdf")

    def grade(self, run: str) -> Json | None:
        return grade_view(self._paths(run))

    def start(self, form: FormData) -> Json:
        if not form.experiment.strip():
            raise BadInput("No experiment is named.", "Give its folder's path.")
        folder = absolute(form.experiment.strip())
        run = start_run(folder, form.values, backend=form.backend, workspace=self.workspace)
        return {"run": run.id}

    def steer(self, run: str, form: FormData) -> Json:
        request = form.wish.model_copy(update={"settings": form.values})
        return {"said": " ".join(steering.steer(self._paths(run), request))}

    def cancel(self, run: str, form: FormData) -> Json:
        Run(self._paths(run)).cancel()
        return {"said": "Cancelled. It can be resumed."}

    def resume(self, run: str, form: FormData) -> Json:
        Run(self._paths(run)).resume(form.values)
        return {"said": "It goes on."}

    def _runs(self) -> dict[str, PathManager]:
        runs = [*all_runs(self.workspace), *filter(None, [self.named])]
        return {paths.run_id: paths for paths in runs}

    def _paths(self, run: str) -> PathManager:
        """Finds a run only by its exact id, so that no request can name a path."""
        if paths := self._runs().get(run):
            return paths
        raise BadInput(f"There is no run {run} here.")


def dashboard_app(board: Dashboard) -> Starlette:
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
    middleware = [Middleware(GZipMiddleware, compresslevel=1)]
    return Starlette(routes=routes, middleware=middleware)


def _route(method: str, path: str, action: Callable[..., object]) -> Route:
    async def endpoint(request: Request) -> Response:
        arguments = dict(request.path_params)
        try:
            if method == "POST":
                arguments["form"] = FormData.model_validate_json(await request.body())
            result = await run_in_threadpool(action, **arguments)
        except UNREADABLE as error:
            return _answer(as_json({"error": str(error)}), 400)
        return result if isinstance(result, Response) else _answer(as_json(result))

    return Route(path, endpoint, methods=[method])


def _answer(content: bytes, status: int = 200) -> Response:
    return Response(content, status, media_type="application/json")
