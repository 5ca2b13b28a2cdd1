"""From the records of a batch to its trees. It runs wherever the records are."""

from gpu_dtree.arrays import namespace_of, to_host
from gpu_dtree.backends.protocol import Backend, Columns, Records
from gpu_dtree.model.tree import Tree


def assemble_trees(backend: Backend, columns: Columns, records: Records) -> list[Tree]:
    assembled, params = backend.assemble(columns, records), records.nodes.params
    categories = backend.add_categories(columns, records, assembled)
    nodes, xp = categories["category_node"], namespace_of(categories["category_node"])
    starts, category_starts = assembled.starts.tolist(), [0] * len(assembled.starts)
    if len(nodes):
        category_starts = to_host(xp.searchsorted(nodes, xp.asarray(assembled.starts))).tolist()
    trees = []
    for tree in range(records.n_roots):
        arrays = {name: array[starts[tree] : starts[tree + 1]] for name, array in assembled.arrays.items()}
        arrays |= {
            name: array[category_starts[tree] : category_starts[tree + 1]]
            for name, array in categories.items()
        }
        if tree and len(nodes):
            arrays["category_node"] -= starts[tree]
        trees.append(Tree(arrays, columns.table.n_columns, params.n_classes or (1,) * params.n_outputs))
    return trees
