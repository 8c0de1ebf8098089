"""The benchmark. docs/benchmark.md explains its method.

throughput, publish, instructions, micro    the commands
options, flags, planner, plan, room         from the flags to a plan that fits the machine
sides, workloads, data, machine             the builds, the scripts, the tables, the host
trial, measure, pgbench, monitor, pinning   running the servers and the load
logs, results, stats, summary               from transactions to figures
progress, report, page, plots               showing them
"""
