"""Shell and executor steps, and what tests of effects keep needing."""

import subprocess

from agentrun_core import Observer
from support.documents import node


def shell(label, command, **fields):
    return node(
        "call",
        label,
        **{"via": "shell", "command": command, "as_": label, "deadline_s": 60, **fields},
    )


def script(label, source, **fields):
    defaults = {"via": "executor", "code": source, "out": "Value", "as_": label, "deadline_s": 60}
    return node("call", label, **{**defaults, **fields})


class Events(Observer):
    def __init__(self):
        self.all = []

    def event(self, event):
        self.all.append(event)

    def details(self, type):
        return [event.detail for event in self.all if event.type == type]


def living(**wanted):
    """The ids of the processes with this `pid`, `ppid` or `pgid`, zombies aside."""
    ((field, value),) = wanted.items()
    command = ["ps", "-A", "-o", "pid=", "-o", f"{field}=", "-o", "stat=", "-o", "comm="]
    rows = map(str.split, subprocess.check_output(command, text=True).splitlines())
    return [int(r[0]) for r in rows if int(r[1]) == value and r[2][0] != "Z" and r[3] != "ps"]
