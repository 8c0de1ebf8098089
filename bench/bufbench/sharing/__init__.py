"""The count of writes to shared cache lines. Its server module is in bench/sharing.

__main__    the command
tracing     running a workload under the module
lines       from each backend's counts to shared lines, and their names
tables      the report
"""
