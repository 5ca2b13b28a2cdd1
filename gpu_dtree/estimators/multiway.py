"""The tree of ID3 and C4.5."""

from typing import ClassVar

import numpy as np

from gpu_dtree.criteria import FOR_MULTIWAY
from gpu_dtree.estimators import parameters
from gpu_dtree.estimators.base import Classifier
from gpu_dtree.estimators.parameters import ClassWeight, parameter, public_estimator
from gpu_dtree.estimators.tree import BaseDecisionTree


@public_estimator
class MultiwayTreeClassifier(Classifier, BaseDecisionTree):
    """A classification tree in which a nominal column splits into a branch for each category.

    Missing values are one more branch, and any other column splits in two. A category that has no branch
    takes the heaviest. Of equally good splits, that of the first column wins.
    """

    criterion: str = parameters.class_criterion(FOR_MULTIWAY[0], FOR_MULTIWAY)
    class_weight: ClassWeight = parameters.class_weights("balanced")
    random_state: int | np.random.RandomState | None = parameter(
        None, ["random_state"], 'Seeds `max_features`, and the folds of `ccp_alpha="cv"`.'
    )

    _multiway = True
    splitter: ClassVar[str] = "best"  # type: ignore[misc]
    monotonic_cst: ClassVar[None] = None  # type: ignore[misc]
    min_samples_category: ClassVar[int] = 1  # type: ignore[misc]
