"""A run's grade as a page shows it."""

from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.reproduction import Reproduction
from ari_hpc.web.run_view import Json


def grade_view(paths: PathManager) -> Json | None:
    folder = paths.ors
    if not folder.grade.exists():
        return None
    from ari_hpc.ors.grade import Grade
    from ari_hpc.ors.rubric import read_rubric

    grade, ran = Grade.model_validate_json(folder.grade.read_bytes()), folder.reproduction
    return {
        "summary": grade.summary,
        "grade": grade,
        "tree": read_rubric(folder.graded),
        "reproduction": ran.exists() and Reproduction.model_validate_json(ran.read_bytes()),
    }
