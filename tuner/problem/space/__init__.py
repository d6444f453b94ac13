"""The configurations that a search may choose from."""

from tuner.problem.space.axis import Axis, Row
from tuner.problem.space.legal_set import MAX_VALUES, Space, space_of

__all__ = ["MAX_VALUES", "Axis", "Row", "Space", "space_of"]
