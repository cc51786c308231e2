from agentrun_command.arguments import File
from agentrun_command.output import say
from agentrun_core.document.inspection import inspect_document
from agentrun_core.document.sources import read_document


def command(document: File, /) -> None:
    """Print a document's pin.

    Parameters
    ----------
    document
        A JSON or .flow file, or - for standard input.
    """
    say(inspect_document(read_document(document))["sha256"])
