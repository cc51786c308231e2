from agentrun_command.journals import open_run
from agentrun_command.output import say, say_json
from agentrun_core.document.json_text import stringify
from agentrun_core.journal.recovery import AGENT_OPTIONS, CALL_OPTIONS, reconcile_command
from agentrun_core.journal.status import RunStatus
from agentrun_core.journal.stores import JournalStore


def command(run: str, /, *, json: bool = False) -> None:
    """List a run's finished, failed and unknown steps.

    Parameters
    ----------
    run
        A flow run id, or a journal file.
    json
        Print the result as JSON.
    """
    recovery = open_run(run)
    runs = recovery.status()
    if json:
        say_json({"runs": [status.to_json() for status in runs]})
    else:
        say("\n\n".join("\n".join(_lines(recovery.store, status)) for status in runs))


def _lines(store: JournalStore, status: RunStatus) -> list[str]:
    key = f", key {status.key}" if status.key else ""
    lines = [
        f"{status.workflow}: {status.state} (attempt {status.attempts}, log {status.log}{key})",
        f"pin {status.pin}",
    ]

    def add(word: str, step: dict[str, str], about: str = "") -> None:
        lines.append(f"  {word:<12}{step['path']}  {' '.join(step['label'].split())}{about}")

    def advise(path: str, options: tuple[str, ...]) -> None:
        if status.state != "running":
            command = reconcile_command(store, status.log, path)
            lines.extend(f"      {command} {option}" for option in options)

    for step in status.finished:
        add("finished", step)
    for step in status.failed:
        add("failed", step, f"  [{step['code']}]")
    for step in status.unknown:
        add("unknown", step, f"  {step['tool']}, idempotency key {step['idempotency_key']}")
        if "late_result" in step:
            lines.append(f"      it answered late: {stringify(step['late_result']):.500}")
        advise(step["path"], CALL_OPTIONS)
    for step in status.interrupted:
        writes = ", ".join(f"{write['tool']} ({write['outcome']})" for write in step["writes"])
        add("interrupted", step, f"  wrote: {writes}")
        advise(step["path"], AGENT_OPTIONS)
    if status.error and not (status.unknown or status.interrupted):
        lines.append(f"error: {status.error['message']}")
    return lines
