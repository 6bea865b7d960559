"""Stored threads: the journal, its fold, plans and turns. Nothing here knows of HTTP."""

from sayso.threads.service import Threads

__all__ = ["Threads"]
