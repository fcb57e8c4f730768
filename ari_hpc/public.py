"""What skills and users' code may import."""

from ari_hpc.harness.workbench import ToolFailure, Workbench

__all__ = ["ToolFailure", "Workbench"]
