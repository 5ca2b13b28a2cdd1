"""The search for the best splits of a caller's nodes."""

from typing import Any

from gpu_dtree.backends import select_backend
from gpu_dtree.data.foreign import adopt
from gpu_dtree.splitter.arguments import Home, read_columns, read_nodes, read_params, read_y
from gpu_dtree.splitter.given_nodes import GivenNodes
from gpu_dtree.splitter.splits import Splits


class Splitter:
    """Sorts the columns of X once, then finds the exact best split of any grouping of its rows.

    It takes the input that the trees take, and keeps a copy: later changes to X, y or the weights
    do not reach it. `criterion` is "gini", "entropy", "log_loss", "squared_error" or "poisson".
    `device_` says where it runs, and `schema_` how it read each column.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        criterion: str = "gini",
        sample_weight: Any = None,
        min_samples_leaf: int = 1,
        device: str = "auto",
        *,
        categorical_features: Any = "from_dtype",
    ) -> None:
        X = adopt(X)
        table = read_columns(X, categorical_features)
        self._params = read_params(criterion, min_samples_leaf, table.n_rows)
        targets, _ = read_y(y, table, self._params, sample_weight)
        self._backend, self._home = select_backend(device, table), Home(X)
        self.schema_, self.device_ = table.schema, self._backend.name
        with self._backend.session():
            self._nodes = GivenNodes(self._backend, table, targets, self._params)

    def best_splits(self, node_of_row: Any = None, *, y: Any = None, per_feature: bool = False) -> Splits:
        """The best split of each node, or with `per_feature` of each column in each node.

        `node_of_row[i]` is row i's node, from 0, or -1 to leave the row out. None puts all rows in
        node 0. `y` replaces the targets, for this call only. Equal gains go to the lowest feature,
        then to the lowest threshold.
        """
        table = self._nodes.table
        nodes, n_nodes = (None, 1) if node_of_row is None else read_nodes(node_of_row, table.n_rows)
        targets = None if y is None else read_y(y, table, self._params)[0]
        with self._backend.session():
            found = self._nodes.best_splits(nodes, n_nodes, targets, per_feature)
            shape = (n_nodes, len(self.schema_)) if per_feature else (n_nodes,)
            return Splits(found, shape, self.schema_, self._home)
