"""What ari-hpc itself costs: at the start, for a tool call, and for a node."""

import itertools
import json
import os
import statistics
import subprocess
import time
from datetime import datetime

import psutil

from benchmarks.bench import new_lab, say, timed
from tests.support.lab import SCORE_SH, eventually, settings
from tests.support.scripted_model import kind_of


def start_seconds():
    """To the baseline's evaluator, which is the first command of the first node."""
    with new_lab() as lab:
        lab.write({"evaluator/score.sh": 'echo "{\\"score\\": 1, \\"at\\": $(date +%s.%N)}"'})
        began = time.time()
        lab.run(1)
        return lab.reports()[0]["repeats"][0]["values"]["at"] - began


def tool_call_ms():
    """From a reply to its result in the trace: through MCP, into the sandbox and back."""
    with new_lab() as lab:
        lab.model.script = lambda n: ["echo 1 >value.txt", *["true"] * 70]
        lab.run(2)
        trace = [*map(json.loads, lab.file(1, "trace.jsonl").read_text().splitlines())]
    times = [datetime.fromisoformat(entry["at"]).timestamp() for entry in trace[3:-2]]
    return 1000 * statistics.mean(
        end - start for start, end in zip(times[::2], times[1::2], strict=False)
    )


def cpu_seconds_a_node():
    """Of the coordinator and its tasks between the 20th and the 120th node, without children."""
    with new_lab() as lab:
        run = psutil.Process(lab.start("run", lab.experiment, *settings(140, 4)).pid)
        readings = []
        for count in (20, 120):
            eventually(lambda: len([*lab.path.glob("checkpoints/*/nodes/*")]) >= count)  # noqa: B023
            (listing,) = lab.checkpoint.glob("logs/*.processes")
            own = [run, *(psutil.Process(each["pid"]) for each in json.loads(listing.read_text()))]
            readings.append(sum(sum(process.cpu_times()[:2]) for process in own))
        run.wait()
    return (readings[1] - readings[0]) / 100


def prompt_of(request):
    return json.dumps(request.get("tools", "")) + json.dumps(request["messages"])[:-1]


def prompt_characters_a_node():
    """Of all roles, with the tools' descriptions."""
    with new_lab() as lab:
        lab.model.script = lambda n: ["cat value.txt", f"echo {n} >value.txt", "cat value.txt"]
        lab.run(33, 4)
        return sum(len(json.dumps(request)) for request in lab.model.requests) / 32


def cacheable_share():
    """Of a loop of 80 steps with 4 kB of output each, which must be folded to fit 64k tokens."""
    with new_lab() as lab:
        lab.model.script = lambda n: [
            f"seq {step}000 {step}800 | tee value.txt" for step in range(80)
        ]
        lab.write({"evaluator/score.sh": SCORE_SH.replace("cat", "head -1")})
        lab.run(2)
        prompts = [prompt_of(each) for each in lab.model.requests if kind_of(each) == "agent"]
    shared = sum(len(os.path.commonprefix(pair)) for pair in itertools.pairwise(prompts))  # noqa: RUF071
    return shared / sum(map(len, prompts))


def child_of_a_gigabyte():
    with new_lab() as lab:
        lab.write({f"start/part{number}.bin": os.urandom(10**7) for number in range(100)})
        took = timed(lab.run, 2)
        # `du` counts a file once, under the first folder that holds it.
        sizes = subprocess.check_output(["du", "-sb", lab.file(0, ""), lab.file(1, "")], text=True)
        return int(sizes.splitlines()[1].split()[0]), took


if __name__ == "__main__":
    starts = sorted(start_seconds() for _ in range(3))
    say("start to the first node's first command", f"{starts[1]:.2f} s")
    say("a sandboxed tool call", f"{tool_call_ms():.1f} ms")
    say("our CPU a node, containers aside", f"{cpu_seconds_a_node():.3f} s")
    say("prompt characters for a node of four steps", f"{prompt_characters_a_node():,.0f}")
    say("of a long loop's prompts, a cacheable prefix", f"{cacheable_share():.1%}")
    added, seconds = child_of_a_gigabyte()
    say(
        "a child that changes one file of 1 GB",
        f"adds {added:,} bytes; the run takes {seconds:.0f} s",
    )
