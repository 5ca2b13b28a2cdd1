"""Times gpu_dtree beside its peers. `python -m bench --help` lists the options.

suites.py      what is timed, and the goals: all of it data
runner.py      one process for each contender, and the time limits
worker.py      inside that process: build the data, check, warm up, time
ours.py        our calls; checks.py holds what they must pass first
peers.py       the calls of scikit-learn, shap, cuML and XGBoost
report.py      the results as Markdown
cluster.py     the goals for one tree on a cluster; run it as `python -m bench.cluster`
"""
