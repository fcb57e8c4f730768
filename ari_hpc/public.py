"""What users' programs and the skills may import. docs/python.md describes it."""

from ari_hpc.domain.report import NodeReport
from ari_hpc.domain.research import Contract, Ideas, Paper, Survey
from ari_hpc.ear.transfer import Bundle
from ari_hpc.errors import AriError, BadInput
from ari_hpc.harness.sub_jobs import SubJobs
from ari_hpc.harness.workbench import Workbench
from ari_hpc.literature.library import Library
from ari_hpc.memory.records import NoteKind, Record
from ari_hpc.memory.stores import Found, NodeMemory
from ari_hpc.memory.verification import Audit, VerifiedContext
from ari_hpc.ors.grading import Reviewer, check_rubric
from ari_hpc.paper.charts import Look
from ari_hpc.paper.figures import review_picture
from ari_hpc.paper.review import review_file
from ari_hpc.runs.run import Run, list_runs, open_run, start_run
from ari_hpc.runs.tools import generate_ideas, make_metric_spec, plot_measurement, review_claims
from ari_hpc.search.significance import Test, compare, summarize
from ari_hpc.settings.schema import Settings
from ari_hpc.views.status import Status
from ari_scheduler import Backend

__all__ = [
    "AriError",
    "Audit",
    "Backend",
    "BadInput",
    "Bundle",
    "Contract",
    "Found",
    "Ideas",
    "Library",
    "Look",
    "NodeMemory",
    "NodeReport",
    "NoteKind",
    "Paper",
    "Record",
    "Reviewer",
    "Run",
    "Settings",
    "Status",
    "SubJobs",
    "Survey",
    "Test",
    "VerifiedContext",
    "Workbench",
    "check_rubric",
    "compare",
    "generate_ideas",
    "list_runs",
    "make_metric_spec",
    "open_run",
    "plot_measurement",
    "review_claims",
    "review_file",
    "review_picture",
    "start_run",
    "summarize",
]
