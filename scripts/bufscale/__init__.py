"""The logic behind the commands in scripts/ and bench/, one job per module."""
