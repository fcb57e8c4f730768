"""`rollout_submission`: a ReAct loop writes a submission from the paper alone."""

import asyncio
import tempfile
from collections.abc import Callable
from pathlib import Path

from ari_hpc.agents.react import Conversation, ReactLoop
from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.trace import Trace
from ari_hpc.errors import AriError
from ari_hpc.harness.workbench import Workbench, local_workbench
from ari_hpc.llm import prompts
from ari_hpc.llm.access import open_model
from ari_hpc.llm.faults import AllowanceSpent
from ari_hpc.llm.toolbox import Source, connected
from ari_hpc.ors.exhibits import SCRIPT
from ari_hpc.paper.review import read_paper
from ari_hpc.settings.experiment_folder import read_experiment
from ari_hpc.settings.schema import Settings
from ari_hpc.settings.sources import workspace_path


async def rollout(
    paper: Path,
    submission: Path,
    settings: Settings,
    coding_skill: Callable[[Workbench], Source],
    say: Callable[[str], None],
) -> str:
    """Returns the agent's own account. Its steps are kept beside the folder."""
    text, work = read_paper(paper), submission.resolve()
    folders.require_unused(work)
    with tempfile.TemporaryDirectory() as folder:
        # As an experiment, so that `measure` tries the script on a clean copy.
        Path(folder, "experiment.md").write_text(
            f"---\nrun: bash {SCRIPT}\n---\nReproduce the paper.\n"
        )
        Path(folder, "start").mkdir()
        Path(folder, "start/paper.txt").write_text(text, encoding="utf-8")
        async with (
            open_model(settings, "agent") as model,
            local_workbench(
                settings, read_experiment(Path(folder)), work, workspace_path(None), say
            ) as bench,
            connected({"coding": coding_skill(bench)}, settings.agent.command_timeout) as toolbox,
        ):
            prompt = prompts.messages(
                "rollout", paper=text, room=model.room // 2, settings=settings
            )
            trace = Trace(work.with_name(f"{work.name}.trace.jsonl"))
            loop = ReactLoop(
                model, bench, Conversation(prompt, model.context_tokens), trace, toolbox
            )
            try:
                async with asyncio.timeout(settings.bfts.timeout_per_node):
                    account = await loop.run(settings.bfts.max_react_steps)
            except (TimeoutError, AllowanceSpent):
                account = "It ran out of time or tokens."
    # The paper's own numbers must not pass for the submission's.
    (work / "paper.txt").unlink(missing_ok=True)
    if not (work / SCRIPT).is_file():
        raise AriError(f"The agent wrote no {SCRIPT}. {account}", f"Its steps are in {trace.file}.")
    return account
