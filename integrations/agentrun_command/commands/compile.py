from agentrun_command.arguments import File
from agentrun_command.output import say_json


def command(source: File, /) -> None:
    """Print the document that a .flow file compiles to.

    Parameters
    ----------
    source
        A .flow file, or - for standard input.
    """
    from agentrun_flowlang import load_flow

    say_json(load_flow(source).to_dict())
