"""The replacement benchmark. docs/replacement-benchmark.md explains it.

__main__    the command
plan        its flags, and the sides and cases that follow from them
loads       the synthetic and the SQL loads
phases      what a synthetic load is made of
search      climbing toward the synthetic load that does worst
replays     counting misses on traces and synthetic loads, with no I/O
sql         counting reads and writes under pgbench
advice      the command that checks the view bufscale_advice
tables      from counts to ratios, and those on the terminal
"""
