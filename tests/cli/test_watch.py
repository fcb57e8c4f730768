import fcntl
import os
import pty
import struct
import subprocess
import termios
import threading
from contextlib import suppress

from tests.support.lab import eventually, settings
from tests.support.scripted_model import filled, kind_of


def test_on_a_terminal_it_draws_the_run_until_it_ends(lab):
    seen = threading.Event()
    lab.model.script = lambda idea: [f"echo {idea} > value.txt"] * (idea < 3 or seen.wait(200))
    plan = {"label": "improve", "direction": "Idea 1 [bold]\x1b]0;title\x07"}
    lab.model.intercept = lambda request: (
        kind_of(request) == "planner"
        and len(lab.model.asked("planner")) == 1
        and filled({"proposals": [plan]})
    )
    lab.start("run", lab.experiment, *settings(5, 1))
    eventually(lambda: len(lab.reports()) == 4)
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 30, 100, 0, 0))
    env = {name: value for name, value in lab.env.items() if name not in ("COLUMNS", "LINES")}
    watch = subprocess.Popen(
        [*lab.program, "watch"],
        cwd=lab.path,
        env=env | {"TERM": "xterm"},
        stdin=terminal,
        stdout=terminal,
    )
    os.close(terminal)
    drawn = b""
    with suppress(OSError):  # that is how a terminal ends
        while piece := os.read(screen, 65536):
            if b"node_0004 running" in (drawn := drawn + piece):
                seen.set()
    assert watch.wait() == 0
    for part in ("1 at work", "████", "└── ", "Idea 1 [bold]\\x1b]0;title", "State     finished"):
        assert part in drawn.decode()
    assert b"\x1b]0;" not in drawn


def test_elsewhere_it_gives_plain_lines(lab):
    lab.start("run", lab.experiment, *settings(4, 1))
    eventually(lambda: lab.checkpoints)
    said = lab.call("watch").stdout
    assert said.startswith(lab.call("logs").stdout)
    assert "[4/4] score = 3" in said


def test_the_shell_completes_commands_and_runs(lab):
    lab.run(1)
    for typed, offered in (("wat", "watch"), ("status 2", lab.checkpoint.name)):
        lab.env |= {
            "_ARI_HPC_COMPLETE": "complete_bash",
            "COMP_WORDS": f"ari-hpc {typed}",
            "COMP_CWORD": str(len(typed.split())),
        }
        assert lab.call().stdout.split() == [offered]
