from agentrun_command.arguments import OptionalFile
from agentrun_command.journals import open_run
from agentrun_command.output import UsageError, say, say_json
from agentrun_core.document.files import read_json
from agentrun_core.document.values import ABSENT

_RECORDED = {
    "done": "the write happened",
    "unchanged": "the write did not happen, and will be sent",
    "submitted": "the agent's submission",
    "restart": "the agent may start again",
    "unrelated": "no later run is this same work",
}


def command(
    run: str,
    path: str | None = None,
    /,
    *,
    happened: bool = False,
    result: OptionalFile = None,
    not_happened: bool = False,
    submit: OptionalFile = None,
    restart: bool = False,
    unrelated: bool = False,
    log: str | None = None,
    force: bool = False,
    json: bool = False,
) -> None:
    """Record what became of a write, so that its run can resume.

    Parameters
    ----------
    run
        A flow run id, or a journal file.
    path
        The step's execution path, as the error or `agentrun status` gave it.
    happened
        The write took effect.
    result
        A JSON file that holds the write's result. By default, the result that came late.
    not_happened
        The write changed nothing, so the resume sends it.
    submit
        A JSON file that holds a submission for an interrupted agent.
    restart
        Let an interrupted agent start again. It may repeat its writes.
    unrelated
        With no path: a retry's new run is other work than this one, and may write.
    log
        Which run, where a flow run has several: its log, key or document name.
    force
        Vouch that a run on another machine is dead.
    json
        Print the result as JSON.
    """
    if happened and not_happened:
        raise UsageError("give --happened or --not-happened, not both")
    recorded = open_run(run).reconcile(
        path,
        happened=happened if happened or not_happened else None,
        result=ABSENT if result is None else read_json(result),
        submission=ABSENT if submit is None else read_json(submit),
        restart=restart,
        unrelated=unrelated,
        log=log,
        force=force,
    )
    if json:
        say_json(recorded)
    else:
        say(f"Recorded: {_RECORDED[recorded['outcome']]}. Now resume or retry the run.")
