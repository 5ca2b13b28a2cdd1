"""`python -m gpu_dtree.cli`."""

from gpu_dtree.cli.main import main

raise SystemExit(main())
