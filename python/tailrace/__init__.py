"""Runs tailrace from Python. `tailrace.spark` merges a lake into current tables."""

from tailrace.commands import copy, status, sync, verify
from tailrace.program import Error, IncompleteError, ProgramNotFound, UsageError
from tailrace.results import CopyResult, Pipeline, Problem, SyncResult, VerifyResult

__all__ = [
    "CopyResult",
    "Error",
    "IncompleteError",
    "Pipeline",
    "Problem",
    "ProgramNotFound",
    "SyncResult",
    "UsageError",
    "VerifyResult",
    "copy",
    "status",
    "sync",
    "verify",
]
