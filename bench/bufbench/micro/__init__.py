"""The microbenchmarks. docs/microbenchmarks.md explains them, and bench/micro/ has their C.

__main__    the command
cases       what can be measured
servers     building the module, and sessions in the servers that load it
timing      blocks of interleaved turns
traces      reading page traces, and their optimum
tables      from rounds to figures, and those on the terminal
"""
