"""The arithmetic that specs, confs and constraints are written in."""

from tuner.problem.expressions.expression import FUNCTIONS, Expression

__all__ = ["FUNCTIONS", "Expression"]
