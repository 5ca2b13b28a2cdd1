"""The search for splits on its own, for programs that grow their own trees or rank columns."""

from gpu_dtree.splitter.curve import SplitCurve, split_curve
from gpu_dtree.splitter.measures import impurity, information_gain
from gpu_dtree.splitter.search import Splitter
from gpu_dtree.splitter.splits import Splits

__all__ = ["SplitCurve", "Splits", "Splitter", "impurity", "information_gain", "split_curve"]
