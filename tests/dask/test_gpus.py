"""Two workers, each with a GPU of its own or both with the machine's."""

from gpu_dtree import DecisionTreeClassifier, RandomForestClassifier
from tests.dask.clusters import fit_both_ways, in_partitions, local_cluster, mixed_frame


def test_two_workers_on_gpus(cuda, sized):
    frame, y = mixed_frame(sized(150, gpu=100_000))
    whole, spread = (frame, y > 1.5), (in_partitions(frame, 40), y > 1.5)
    with local_cluster(2) as client:
        tree = fit_both_ways(
            client, DecisionTreeClassifier(max_depth=4, random_state=0, device="cuda"), whole, spread
        )
        forest = RandomForestClassifier(2, max_depth=4, max_features=1, random_state=0, device="cuda")
        fit_both_ways(client, forest, whole, spread, share="columns")
    assert tree.device_ == forest.device_ == "cuda:0"
