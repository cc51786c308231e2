from agentrun_command.output import say_json
from agentrun_core.document.published_schema import document_schema


def command() -> None:
    """Print the JSON Schema of a document, for editors."""
    say_json(document_schema())
