"""The benchmark. docs/benchmark.md explains its method.

throughput, instructions    the two commands
options, sides, plan        what to compare, and how much of it
workloads, data, machine    the scripts, the tables, the host
measure, pgbench            running the servers and the load
stats, results, report      from rounds to figures, on disk and on the terminal
"""
