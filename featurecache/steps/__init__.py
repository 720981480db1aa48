"""Compiled training steps, and whether they pay."""

from .report import Report, break_even, compile_report
from .variants import CompiledStep, compile, release_compiled

__all__ = ["CompiledStep", "Report", "break_even", "compile", "compile_report", "release_compiled"]
