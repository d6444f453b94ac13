"""The configurations that a search may choose from."""

from tuner.problem.space.legal_set import MAX_VALUES, Axis, Row, Space

__all__ = ["MAX_VALUES", "Axis", "Row", "Space"]
