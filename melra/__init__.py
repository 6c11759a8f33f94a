"""MELRA: a durable workflow engine for steps that must not happen twice."""

from melra.errors import MelraError

__all__ = ["MelraError", "__version__"]
__version__ = "0.1.0"
