"""Opening the RUN that `status` and `reconcile` are given."""

from __future__ import annotations

import re
from pathlib import Path

from agentrun_core.journal.recovery import Recovery

_FLOW_RUN_ID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)


def open_run(run: str) -> Recovery:
    if _FLOW_RUN_ID.fullmatch(run) and not Path(run).is_file():
        from agentrun_prefect.recovery import recovery_of

        return recovery_of(run)
    return Recovery(run)
