import dataclasses
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from agentrun_command.output import FAILURE, SUCCESS, UsageError, note, say, say_json
from agentrun_compat import Profile, check_all, load_profile, oldest_release, profile_schema
from agentrun_compat import rendering as text
from agentrun_compat.listing import feature_tables, listing
from agentrun_compat.releases import release_name
from agentrun_compat.row import LATEST
from agentrun_compat.targets import BUILT_IN_SUMMARY
from agentrun_core.document.files import display_name
from agentrun_core.document.json_text import pretty

command = App()


@command.default
def compat(
    *documents: str,
    target: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    host: str | None = None,
    oldest: bool = False,
    json: bool = False,
) -> int:
    """Tell whether another host can run a document, and what to change.

    Parameters
    ----------
    documents
        JSON or .flow files. With none, list what the target supports.
    target
        dsl@beta.N, pi@beta.N, server, bridge, this, or a profile file. Repeat it for a matrix.
    host
        A Host of your own to check against, as MODULE:ATTR.
    oldest
        Name the earliest release that runs each document.
    json
        Print the result as JSON.
    """
    if oldest:
        if target or host or not documents:
            raise UsageError("--oldest takes documents, and neither --target nor --host")
        return _oldest(documents, json)
    if not target and not host:
        raise UsageError(f"give --target, --host or --oldest. The targets are {BUILT_IN_SUMMARY}")
    profiles = [load_profile(name) for name in target]
    if documents:
        return _check(documents, profiles, host, json)
    if host:
        raise UsageError("--host needs a document to check")
    if json:
        _say_results([listing(profile) for profile in profiles])
    else:
        say("\n\n".join("\n".join(text.profile_lines(profile)) for profile in profiles))
    return SUCCESS


def _check(documents: Iterable[str], profiles: list[Profile], host: str | None, json: bool) -> int:
    targets: list[Any] = list(profiles)
    if host:
        from agentrun_core.host.loading import load_host

        targets.append(load_host(host))
    rows = [(display_name(path), check_all(path, targets)) for path in documents]
    if host:
        for _, reports in rows:
            reports[-1] = dataclasses.replace(reports[-1], target=host)
    cells = [(name, report) for name, reports in rows for report in reports]
    if json:
        _say_results([{"document": name, **report.to_json()} for name, report in cells])
    else:
        say("\n".join(text.report_lines(*cells[0]) if len(cells) == 1 else text.matrix_lines(rows)))
    return SUCCESS if all(report.compatible for _, report in cells) else FAILURE


def _oldest(documents: Iterable[str], json: bool) -> int:
    results = [(display_name(path), oldest_release(path)) for path in documents]
    if json:
        _say_results([{"document": name, **result.to_json()} for name, result in results])
    else:
        for name, result in results:
            say(f"{name}: " * (len(results) > 1) + (result.oldest or "no release runs it"))
            if result.newest not in (None, release_name(LATEST)):
                note(f"No release after {result.newest} runs it.")
            if result.obstacles:
                note("\n".join(text.oldest_lines(result)) + "\n")
    return SUCCESS if all(result.oldest for _, result in results) else FAILURE


def _say_results(results: list[Any]) -> None:
    say_json(results[0] if len(results) == 1 else results)


@command.command
def probe(
    *validate: Annotated[str, Parameter(name="COMMAND")],
    output: Path | None = None,
    name: str = "probed",
    tool: str = "read",
    jobs: int | None = None,
    timeout: float = 60,
) -> None:
    """Write a profile from what a host's own validate command accepts.

    Parameters
    ----------
    validate
        After --, the command, with {} for the document's file. Exit 0 means accepted.
    output
        Write the profile to this file, and not to standard output.
    name
        What reports will call the host.
    tool
        A tool that the host has, in case its validation checks names.
    jobs
        Commands to run at once. By default, one for each processor.
    timeout
        Seconds to wait for each answer.
    """
    from agentrun_compat import probing
    from agentrun_compat.validate_command import ValidateCommand

    if (jobs is not None and jobs < 1) or not timeout > 0:
        raise UsageError("--jobs and --timeout should be above 0")
    if output and not output.parent.is_dir():
        raise UsageError(f"--output: there is no folder {output.parent}")
    accepts = ValidateCommand(validate, timeout)
    note(f"Running {shlex.join(validate)} on a few hundred tiny documents.")
    try:
        profile = probing.probe(accepts, name=name, tool=tool, jobs=jobs)
    except probing.RefusesEverythingError as error:
        error.detail = accepts.last_output and f"its last words were: {accepts.last_output}"
        raise
    if output:
        output.write_text(pretty(profile) + "\n", "utf-8")
    else:
        say_json(profile)


@command.command
def schema() -> None:
    """Print the JSON Schema of a host profile."""
    say_json(profile_schema())


@command.command
def features() -> None:
    """Print the table of features by release and host, in markdown."""
    say(feature_tables().rstrip())
