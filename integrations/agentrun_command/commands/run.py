from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from agentrun_command.arguments import File, OptionalFile
from agentrun_command.engines import EngineName
from agentrun_command.output import UsageError, note
from agentrun_command.running import Ending, execute
from agentrun_core import testing
from agentrun_core.admission.workflow import Workflow, load_workflow
from agentrun_core.document.files import read_json
from agentrun_core.execution.program import Slice
from agentrun_core.host.host import Host
from agentrun_core.host.loading import load_host


@Parameter(name="*", group="Who answers")
@dataclass(frozen=True, kw_only=True)
class Answers:
    host: str | None = None
    """A Host in your code, as MODULE:ATTR."""
    script: OptionalFile = None
    """A JSON file of scripted answers, or a case file that has them."""
    model: str | None = None
    """A model for every agent and judge, as PROVIDER:NAME. With --host, that keeps its tools."""
    base_url: str | None = None
    """The OpenAI-compatible server that has the model. Its key is AGENTRUN_MODEL_API_KEY."""

    def host_for(self, workflow: Workflow) -> Host:
        if self.script and (self.host or self.model):
            raise UsageError("--script answers everything, so it cannot go with --host or --model")
        if self.base_url and not self.model:
            raise UsageError("--base-url needs --model")
        if self.script:
            script = read_json(self.script)
            is_case = isinstance(script, dict) and "workflow" in script
            note("The answers are scripted.")
            return testing.scripted_host(workflow, script.get("script", {}) if is_case else script)
        host = load_host(self.host) if self.host else Host()
        if not self.model:
            return host
        from agentrun_adapters import host_for_model

        return host_for_model(self.model, workflow, base_url=self.base_url, base=host)


@Parameter(name="*", group="Part of a workflow")
@dataclass(frozen=True, kw_only=True)
class Part:
    start: Annotated[str | None, Parameter(name="--from")] = None
    """Start at the root step with this label."""
    to: str | None = None
    """Stop after this root step. By default only the first one runs."""
    seed: OptionalFile = None
    """A JSON file with the state that earlier steps would have written."""

    def as_slice(self) -> Slice | None:
        if self.start is None and (self.to or self.seed):
            raise UsageError("--to and --seed need --from")
        seed = read_json(self.seed) if self.seed else None
        return None if self.start is None else Slice(self.start, self.to, seed)


def command(
    document: File,
    input: OptionalFile = None,
    /,
    *,
    answers: Answers = Answers(),
    part: Part = Part(),
    engine: EngineName = "prefect",
    pin: str | None = None,
    journal: str | None = None,
    resume: bool = False,
    record: str | None = None,
    json: bool = False,
) -> int:
    """Run a document. Exits with 0 when it completes, 2 when it escalates, and otherwise 1.

    Parameters
    ----------
    document
        A JSON or .flow file, or - for standard input.
    input
        A JSON file that holds the input. By default the input is {}.
    engine
        Where to run it.
    pin
        Refuse any document but the one with this pin.
    journal
        Keep the journal in this SQLite file.
    resume
        Continue the run that the journal holds.
    record
        Save the run as a case file, for `agentrun test`.
    json
        Print the status, the pin and the run's ids with the output.
    """
    ending, recorder = Ending(), None
    with ending.watching():
        if resume and not journal:
            raise UsageError("--resume needs --journal FILE")
        if record and (resume or part.start):
            raise UsageError("--record needs a whole run, so it cannot go with --resume or --from")
        workflow = load_workflow(document)
        ending.pin = workflow.pin
        workflow.require_pin(pin)
        given = {} if input is None else read_json(input)
        host = answers.host_for(workflow)
        options: dict[str, Any] = {"slice": part.as_slice(), "journal": journal, "resume": resume}
        if record:
            if Path(record).exists() and Path(record).stat().st_size:
                testing.load_case(record)  # only a case may be replaced
            recorder = testing.Recorder(workflow, given, host)
            host, options["observers"] = recorder.host, [recorder]
        execute(ending, workflow, given, host, engine, **options)
    status = ending.show(as_json=json)
    if record and recorder and ending.started and ending.outcome:
        differences = recorder.save(record, ending.outcome)
        note(f"Recorded {record}")
        if differences:
            note("\n  ".join(["warning: its replay differs from this run:", *differences]))
    return status
