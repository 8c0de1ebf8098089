"""The torture test. docs/torture.md describes it; run.py is the way in."""
