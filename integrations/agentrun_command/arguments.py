"""Arguments that several commands take."""

from __future__ import annotations

from typing import Annotated

from cyclopts import Parameter

File = Annotated[str, Parameter(allow_leading_hyphen=True)]
"""A path, or `-` for standard input."""
OptionalFile = Annotated[str | None, Parameter(allow_leading_hyphen=True)]
