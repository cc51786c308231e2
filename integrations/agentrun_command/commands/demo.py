from pathlib import Path

from agentrun_command import demo
from agentrun_command.engines import EngineName
from agentrun_command.output import note
from agentrun_command.running import Ending, execute
from agentrun_core.admission.workflow import load_workflow
from agentrun_core.document.files import read_json
from agentrun_core.testing.scripted import scripted_host


def command(
    *, no_evidence: bool = False, engine: EngineName = "prefect", json: bool = False
) -> int:
    """Run the research example. It needs no key and no server.

    Parameters
    ----------
    no_evidence
        Let the search find nothing useful, so that the run escalates.
    engine
        Where to run it.
    json
        Print the status, the pin and the run's ids with the output.
    """
    folder = Path(demo.__file__).parent
    workflow = load_workflow(folder / "research.json")
    input = read_json(folder / "input.json")
    script = read_json(folder / ("script-no-evidence.json" if no_evidence else "script.json"))
    note(f"Question: {input['question']}")
    note("The answers are scripted: no model or search service is called.")
    note(f"Document: {folder / 'research.json'}")
    ending = Ending(workflow.pin)
    with ending.watching():
        execute(ending, workflow, input, scripted_host(workflow, script), engine)
    return ending.show(as_json=json)
