"""Tells whether another host can run a document, and what to change if it cannot.

The probe is in `agentrun_compat.probing`, so that a plain check does not import it.
"""

from agentrun_compat.checker import check, check_all, oldest_release
from agentrun_compat.description import ProfileError, profile_schema
from agentrun_compat.profile import Profile
from agentrun_compat.report import Finding, Oldest, Report, Severity
from agentrun_compat.targets import UnknownTargetError, load_profile

__all__ = [
    "Finding",
    "Oldest",
    "Profile",
    "ProfileError",
    "Report",
    "Severity",
    "UnknownTargetError",
    "check",
    "check_all",
    "load_profile",
    "oldest_release",
    "profile_schema",
]
