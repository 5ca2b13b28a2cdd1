"""A slow, plain reference for what a fitted tree must be. It shares no code with the package.

criteria    impurity and gain, in long double and in exact fractions
problem     one tree's training set and limits, read from an estimator's public parameters
splits      every candidate split of a node
check       a walk down a fitted tree that holds each node against those candidates
best_first  a grower that splits one node at a time
"""

from tests.oracle.best_first import best_first_leaves
from tests.oracle.check import check_model
from tests.oracle.problem import problems_of

__all__ = ["best_first_leaves", "check_model", "problems_of"]
