"""The limits on a source file. Within them, no pass recurses deeply or takes long."""

from typing import Final

MAX_CHARACTERS: Final = 1_000_000
MAX_NESTING: Final = 24
"""Brackets of any kind. A block costs up to five of a document's 128 levels."""
MAX_NAME_CHARACTERS: Final = 100
MAX_TYPES: Final = 256
MAX_LIST_LEVELS: Final = 8
"""The `[]` in one written type."""
MAX_INFERRED_DEPTH: Final = 32
MAX_INFERRED_SIZE: Final = 10_000
"""Each `let` can double the type of the one before it."""
MAX_DIAGNOSTICS: Final = 20
