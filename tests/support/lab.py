"""A researcher's workspace, used through the `ari-hpc` command alone."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
KEY = "sk-test-7c41e09ab3"
FRONT_MATTER = "evaluate: sh /evaluator/score.sh\nmetric: score\ngoal: maximize"
SCORE_SH = 'echo "{\\"score\\": $(cat value.txt)}"\n'


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def settings(nodes=None, width=None, **others):
    """`slurm__poll="1s"` becomes `--set slurm.poll=1s`."""
    values = {"bfts__max_total_nodes": nodes, "bfts__max_parallel_nodes": width, **others}
    pairs = (f"{key.replace('__', '.')}={v}" for key, v in values.items() if v is not None)
    return [word for pair in pairs for word in ("--set", pair)]


class Lab:
    """Its experiment scores the number in value.txt, which starts at 0.5."""

    def __init__(self, path, model):
        self.path, self.model = path, model
        self.experiment = path / "experiment"
        self.program = [str(Path(sys.executable).with_name("ari-hpc"))]
        self.processes = []
        self.env = {
            **{k: v for k, v in os.environ.items() if not k.startswith(("ARI_", "OPENAI_"))},
            "OPENAI_BASE_URL": model.url,
            "OPENAI_API_KEY": KEY,
            "ARI_MODEL": "scripted",
            "XDG_CONFIG_HOME": str(path / "config"),
        }
        write_files(path, {"config/ari-hpc/config.yaml": "stages: {until: search}"})
        self.describe(FRONT_MATTER)
        self.write({"start/value.txt": "0.5\n", "evaluator/score.sh": SCORE_SH})

    def describe(self, front_matter, goal="Make the number in value.txt large."):
        self.write({"experiment.md": f"---\n{front_matter}\n---\n{goal}\n"})

    def describe_in_prose(self, text, files):
        """With no evaluator: each node measures itself."""
        for part in ("start", "evaluator"):
            shutil.rmtree(self.experiment / part)
        self.write({"experiment.md": text, **files})

    def read(self, name):
        return json.loads((self.checkpoint / name).read_text())

    def write(self, files):
        write_files(self.experiment, files)

    def set_policy(self, text):
        write_files(self.path, {"policy.yaml": text})
        self.env["ARI_CLUSTER_POLICY"] = str(self.path / "policy.yaml")

    def wrap(self, program, script):
        """Puts a script in front of a real program, which it can call as $REAL."""
        real = subprocess.check_output(["which", program], text=True).strip()
        write_files(self.path / "bin", {program: f"#!/bin/bash\nREAL={real}\n{script}\n"})
        (self.path / "bin" / program).chmod(0o755)
        self.env["PATH"] = f"{self.path / 'bin'}:{os.environ['PATH']}"

    def call(self, *words, code=0):
        done = subprocess.run(
            [*self.program, *map(str, words)],
            cwd=self.path,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def json(self, *words):
        return json.loads(self.call(*words, "--json").stdout)

    def run(self, nodes, width=1, *words, code=0, **others):
        return self.call(
            "run", self.experiment, *settings(nodes, width, **others), *words, code=code
        )

    def start(self, *words):
        with (self.path / "output.log").open("a") as log:
            process = subprocess.Popen(
                [*self.program, *map(str, words)],
                cwd=self.path,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.processes.append(process)
        return process

    def last_output(self):
        return (self.path / "output.log").read_text()[-1500:]

    def ending(self, seconds=240):
        """The status, once the run is neither queued nor running."""

        def ended():
            time.sleep(1)
            status = self.json("status")
            return status["state"] not in ("queued", "running") and status

        return eventually(ended, seconds)

    @property
    def checkpoints(self):
        return sorted(self.path.glob("checkpoints/[0-9]*"))

    @property
    def checkpoint(self):
        return self.checkpoints[-1]

    def reports(self):
        files = sorted(self.path.glob("checkpoints/*/nodes/*/node_report.json"))
        return [json.loads(file.read_text()) for file in files]

    def events(self, kind):
        journals = self.path.glob("checkpoints/[0-9]*/journal.jsonl")
        lines = [line for file in journals for line in file.read_text().split("\n")[:-1]]
        return [event for event in map(json.loads, lines) if event["type"] == kind]

    def file(self, node, name):
        return self.checkpoint / "nodes" / f"node_{node:04d}" / name

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
        for checkpoint in self.checkpoints if self.processes or self._was_submitted() else ():
            cancel = [*self.program, "cancel", checkpoint.name]
            subprocess.run(cancel, cwd=self.path, env=self.env, capture_output=True)
        self.close = lambda: None

    def _was_submitted(self):
        return any(self.path.glob("checkpoints/*/head_job.json"))
