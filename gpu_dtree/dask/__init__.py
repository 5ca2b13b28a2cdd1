"""Trees and forests on a Dask cluster. The model is the one that a single process gives.

fitting.py     `fit`, which runs the estimator's own fit with the executor below
executor.py    reads X, grows and predicts by way of tasks, and starts again when a worker is lost
planning.py    whether workers share the trees or the columns, and which gets what
partitions.py  a Dask collection as partitions of rows
shares.py      the shuffle from those to each worker's columns
growing.py     the tasks that grow trees
backend.py     the stages that need other workers' columns
exchange.py    the messages between those workers
tasks.py       waiting for tasks, and giving them up
progress.py    the progress bar
predicting.py  `predict` and `predict_proba`
"""

try:
    from gpu_dtree.dask.fitting import fit
    from gpu_dtree.dask.predicting import predict, predict_proba
except ImportError as error:
    raise ImportError(f'gpu_dtree.dask needs the dask extra: pip install ".[dask]". {error}') from error

__all__ = ["fit", "predict", "predict_proba"]
