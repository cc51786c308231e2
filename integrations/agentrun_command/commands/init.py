import os
import shlex
from importlib.resources import files
from pathlib import Path

from agentrun_command.output import UsageError, note, say

_NEXT = """
Next{where}:
  pytest             test it
  python flow.py     run it on Prefect
  agentrun run workflow.json input.json --host host:host"""


def command(folder: str = ".", /) -> None:
    """Write a working project: a workflow, a host, a flow and tests. It overwrites nothing.

    Parameters
    ----------
    folder
        Where to write it. It is made if it does not exist.
    """
    starter = sorted((files("agentrun_command") / "starter").iterdir(), key=lambda f: f.name)
    sources = {Path(folder, source.name.removesuffix(".in")): source for source in starter}
    if taken := [str(path) for path in sources if os.path.lexists(path)]:
        raise UsageError(
            f"nothing was written, since these exist: {', '.join(taken)}. "
            "Name another folder: agentrun init FOLDER"
        )
    Path(folder).mkdir(parents=True, exist_ok=True)
    for path, source in sources.items():
        with path.open("xb") as file:
            file.write(source.read_bytes())
        say(str(path))
    note(_NEXT.format(where="" if folder == "." else f", after cd {shlex.quote(folder)}"))
