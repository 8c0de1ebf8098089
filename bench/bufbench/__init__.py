"""The benchmarks. docs/benchmark.md explains the method.

What all commands share; command.py shows how to add one:
options, command, sides, machine, room      flags, the course of a run, the builds, the host
client, data, own, unpack                   psql, the tables, the user's own data, compressed files
filler                                      filling a pool of any size
stats, results, report                      intervals, result files, and the report in three forms

The main run:
throughput, publish                         its command, and `report`
flags, workloads, planner, plan             from the flags to a plan
trial, measure, pgbench, pinning, logs      running the servers and the load
cold                                        keeping the data out of the kernel's cache
scaling                                     the preset for a large machine, and its page
summary, conclusion, tables, plots          from transactions to figures and words

micro, drop, resize, warm, replacement, advice, instructions and sharing are the other commands.
"""
