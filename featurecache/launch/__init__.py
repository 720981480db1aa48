"""Give an unchanged script the drop-in loaders."""

from .session import accelerate, run, tally

__all__ = ["accelerate", "run", "tally"]
