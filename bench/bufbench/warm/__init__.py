"""The benchmark of the warm start.

__main__    the command
lookups     the tables, and one-key lookups in them
cases       what is measured
tables      the figures, their goals, and the report
"""
