"""Other commands and skills, on a small run and on one with 20,000 files and 300 measurements."""

import asyncio
import time

from benchmarks.bench import new_lab, say, timed
from tests.support.authors import Author
from tests.support.graders import by_the_word, script_rubrics
from tests.support.lab import settings
from tests.support.mcp_client import served

QUOTE = "A language model wrote this paper's prose and the experiment's code."
MANY = 'print(json.dumps({"score": value * noise, **{f"m{n}": n * noise for n in range(300)}}))'
COMMANDS = [
    *("status", "list", "usage", "logs", "watch", "config", "show 2 best", "diff 2 best"),
    *("memory search number", "memory audit", "report", "export 2 out", "skills list", "ear build"),
    *("paper", "gate", "paper --typeset", "ear verify", "ear publish", "ors run", "delete 2 --yes"),
]
TOOLS = {
    "memory": "get_verified_context",
    "transform": "get_science_data",
    "evaluator": "claim_evidence_hard_gate",
    "orchestrator": "list_runs",
}


async def first_answer(lab, skill):
    began = time.perf_counter()
    async with served(lab, skill) as use:
        assert not str(await use(TOOLS[skill])).startswith("Error")
        return time.perf_counter() - began


def seconds(is_large):
    with new_lab() as lab:
        author = Author(lab)
        script_rubrics(lab.model, *((QUOTE, f"word{number}") for number in range(24)))
        lab.model.intercept = lambda request: author.answer(request) or by_the_word(request)
        if is_large:
            lab.write({f"start/src/{n % 200}/{n}.c": f"int f{n};\n" * 40 for n in range(20_000)})
            score = (lab.experiment / "evaluator/score.py").read_text()
            lab.write({"evaluator/score.py": score + MANY})
        took = {"run, 5 nodes": timed(lab.run, 5, 2, ors__place="apptainer")}
        for command in COMMANDS[:-1]:
            took[command] = timed(lab.call, *command.split())
        took |= {f"skill {name}": asyncio.run(first_answer(lab, name)) for name in TOOLS}
        took["resume, 1 node"] = timed(lab.call, "resume", *settings(6))
        return took | {COMMANDS[-1]: timed(lab.call, *COMMANDS[-1].split())}


if __name__ == "__main__":
    small, large = seconds(is_large=False), seconds(is_large=True)
    for name in small:
        say(name, f"{small[name]:6.2f} s {large[name]:6.2f} s")
