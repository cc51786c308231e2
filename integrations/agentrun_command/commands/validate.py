from agentrun_command.arguments import File, OptionalFile
from agentrun_command.output import FAILURE, SUCCESS, say, say_json
from agentrun_core.admission.validation import validate_document
from agentrun_core.document.files import display_name, read_json
from agentrun_core.document.sources import read_document
from agentrun_core.document.values import ABSENT


def command(document: File, input: OptionalFile = None, /, *, json: bool = False) -> int:
    """Check a document, and that it can run on an input.

    Parameters
    ----------
    document
        A JSON or .flow file, or - for standard input.
    input
        A JSON file that holds an input.
    json
        Print the result as JSON.
    """
    value = read_document(document)
    result = validate_document(value, ABSENT if input is None else read_json(input))
    if json:
        say_json(result.to_json())
    else:
        for issue in result.issues:
            say(f"error: {issue}")
        for warning in result.warnings:
            say(f"warning: {warning}")
        say(f"{display_name(document)} is {'valid' if result.ok else 'invalid'}")
    return SUCCESS if result.ok else FAILURE
