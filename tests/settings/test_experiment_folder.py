import pytest

from ari_hpc.checkpoint.create import gather_inputs
from ari_hpc.errors import BadInput
from ari_hpc.settings.experiment_folder import read_experiment
from ari_hpc.settings.schema import FileSettings, Settings
from tests.support.lab import write_files

CLEAN = (
    "---\nevaluate: sh e.sh\nmetric: 速度\ngoal: maximize\nconstraints: [e < 1]\n---\n速くする。\n"
)
PROSE = """\
# Research Goal
Make it fast.

Metrics: GB/s, GFlops/s

## 提供ファイル
- `src/kernel.c`: the kernel
- notes.txt
- Nothing else is needed.

## Rules
- other.txt must not be provided
<!-- min_expected_metric: 12.5 -->
<!-- metric_keyword: GFlops/s -->
"""


def read(folder, text, name="experiment.md"):
    return read_experiment(write_files(folder, {name: text}))


def start_of(folder, **files):
    pieces = gather_inputs(read_experiment(folder), Settings(files=FileSettings(**files))).start
    return {piece.entry.path: piece.entry.kind for piece in pieces}


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "\n" + CLEAN.replace("---\n", "--- \n"),
        CLEAN.replace("goal: maximize", "Goal: Maximise"),
        CLEAN.replace("[e < 1]", "e < 1"),
        CLEAN.replace("metric: ", "metric:\u3000"),
        CLEAN.replace("---", "----"),
        CLEAN.replace("---", "—"),
    ],
)
def test_a_file_as_people_save_it(tmp_path, text):
    expected = read(tmp_path / "clean", CLEAN).experiment
    assert (expected.metric, expected.constraints) == ("速度", ["e < 1"])
    assert read(tmp_path / "other", text, "Experiment.md").experiment == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.encode("shift_jis"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("goal: maximize\n", ""), "but no goal"),
        (CLEAN.replace("metric: 速度\n", ""), "but no metric"),
        (CLEAN.replace("maximize", "up"), "'maximize' or 'minimize'"),
        (CLEAN.replace("evaluate", "evalute"), "Did you mean `evaluate`"),
        (CLEAN.replace("evaluate", "evaluator"), "Did you mean `evaluate`"),
        (CLEAN.replace("\n---\n", "\n"), "never ends"),
        (CLEAN.replace("速くする。", ""), "states no goal"),
        (CLEAN.replace("sh e.sh", "echo {a: 1}"), "line 2"),
        ("Some prose.\n\n" + CLEAN, "`evaluate:` outside its front matter"),
        (CLEAN.replace("---\n", ""), "`goal:` outside its front matter"),
        (CLEAN.replace("---\n", "```\n"), "outside its front matter"),
        (CLEAN + "---\nslurm: {cpus: 4}\n---\n", "`slurm:` outside its front matter"),
        ("# Title\n" + CLEAN.replace("\n---\n", "\n"), "never ends"),
        ("x" * 2_000_000, "larger than 1 MB"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("above", ["# Sums\n\n", "<!-- v2\nby me -->\n", "Sums\n====\n"])
def test_front_matter_under_a_title_or_a_comment_is_read(tmp_path, above):
    experiment = read(tmp_path, above + CLEAN).experiment
    assert (experiment.metric, experiment.text) == ("速度", f"{above}速くする。")


def test_rules_in_prose_open_no_front_matter(tmp_path):
    text = "# Sums\n\n---\nGoal: make it fast.\nRun: often.\n\n---\nThat is all."
    assert read(tmp_path, text).experiment.text == text


@pytest.mark.parametrize(
    "heading", ["Files", "Local Files", "Provided File", "提供文件", "2. files:"]
)
def test_every_heading_of_the_original_ari_provides_files(tmp_path, heading):
    write_files(tmp_path, {"src/a.c": "", "evaluator/score.py": ""})
    read(tmp_path, f"Goal.\n## {heading}\n- src/a.c\n- evaluator/score.py")
    assert start_of(tmp_path) == {"a.c": "file"}


def test_a_list_that_describes_the_sandboxs_files_provides_nothing(tmp_path):
    write_files(tmp_path, {"start/src/k.c": ""})
    read(tmp_path, "Goal.\n## Files\n- `start/src/k.c`\n- `/work`\n- /data/a.csv\n- result.json")
    assert start_of(tmp_path) == {"src": "folder", "src/k.c": "file"}


@pytest.mark.parametrize("name", ["solve.py", "src/main.c", "value.txt"])
def test_sources_beside_the_goal_are_not_passed_over(tmp_path, name):
    write_files(tmp_path, {name: "", "README.md": "", "ari-head-1.log": "", "data/a.py": ""})
    read(tmp_path, CLEAN)
    with pytest.raises(BadInput, match=f"would not see {name.partition('/')[0]}\\.\n"):
        start_of(tmp_path)
    (tmp_path / "start").mkdir()
    assert start_of(tmp_path) == {}


def test_a_file_for_the_original_ari(tmp_path):
    write_files(tmp_path, {"src/kernel.c": "", "notes.txt": "", "other.txt": ""})
    experiment = read(tmp_path, PROSE).experiment
    assert experiment.text == PROSE.strip()
    assert experiment.wanted_metrics == ["GB/s", "GFlops/s"]
    assert (experiment.metric_keyword, experiment.min_expected_metric) == ("GFlops/s", 12.5)
    assert experiment.metric is None, "which way is better is never guessed"
    assert start_of(tmp_path) == {"kernel.c": "file", "notes.txt": "file"}


def test_a_provided_file_must_exist(tmp_path):
    read(tmp_path, PROSE)
    with pytest.raises(BadInput, match=r"src/kernel\.c, which does not exist"):
        start_of(tmp_path)


@pytest.mark.parametrize("way", ["provided", "link", "linked folder"])
def test_an_experiment_reaches_outside_only_by_the_users_setting(tmp_path, way):
    folder = tmp_path / "experiment"
    write_files(tmp_path, {"home/secret.txt": "x"})
    read(folder, "Goal.\n" + "# Provided Files\n- ../home/secret.txt" * (way == "provided"))
    if way == "link":
        (folder / "start").mkdir()
        (folder / "start/secret.txt").symlink_to("../../home/secret.txt")
    elif way == "linked folder":
        (folder / "start").symlink_to(tmp_path / "home")
    with pytest.raises(BadInput, match="leads out of"):
        start_of(folder)
    assert start_of(folder, allow_outside=True) == {"secret.txt": "file"}


def test_secrets_and_caches_stay_behind_and_inner_links_stay_links(tmp_path):
    names = ["a.py", ".env", ".git/config", "__pycache__/a.pyc"]
    write_files(tmp_path, {"experiment.md": "Goal.", **{f"start/{name}": "" for name in names}})
    (tmp_path / "start/b.py").symlink_to("a.py")
    assert start_of(tmp_path) == {"a.py": "file", "b.py": "link"}


def test_a_start_past_the_limit_is_refused(tmp_path):
    write_files(tmp_path, {"experiment.md": "Goal.", "start/big": "x" * 3_000_000})
    with pytest.raises(BadInput, match="data/"):
        start_of(tmp_path, max_size="2M")
