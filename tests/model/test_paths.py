import numpy as np
import pytest
import sklearn
from scipy import sparse

from gpu_dtree.model.paths import decision_path
from tests.backends.made_up_trees import build, chain, path_of, random_tree


@pytest.mark.parametrize("seed", range(5))
def test_rows_list_their_nodes_from_the_root_down(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(50, 3))
    tree = random_tree(rng, X)
    expected = [path_of(tree, row) for row in X]
    paths = decision_path(tree, np.array([path[-1] for path in expected]))
    assert paths.shape == (50, tree.node_count)
    assert [part.tolist() for part in np.split(paths.indices, paths.indptr[1:-1])] == expected
    assert (paths.data == 1).all()


def test_a_lone_leaf():
    assert decision_path(build([None], 1), np.zeros(2, int)).toarray().tolist() == [[1], [1]]


def test_a_deep_chain():
    paths = decision_path(chain(1500), np.array([1, 3000]))
    assert paths.indices.tolist() == [0, 1, *range(0, 3001, 2)]


@pytest.mark.parametrize(
    ("interface", "kind"), [("spmatrix", sparse.csr_matrix), ("sparray", sparse.csr_array)]
)
@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="needs a later scikit-learn")
def test_the_sparse_class_follows_scikit_learns_setting(interface, kind):
    with sklearn.config_context(sparse_interface=interface):
        assert type(decision_path(chain(2), np.array([1]))) is kind
