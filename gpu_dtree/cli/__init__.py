"""The `gpu-dtree` command. Each subcommand is the `run` function of the module of its name."""
