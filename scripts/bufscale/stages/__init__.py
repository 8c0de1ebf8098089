"""scripts/test: command.py lists the stages, runner.py runs one, and the rest define them."""
