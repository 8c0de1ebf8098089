"""The benchmark of changing the pool's size while the server runs.

__main__    the command
server      the server that is resized, and TPC-B on it
cases       what is measured
tables      the figures, their goals, and the report
"""
