"""The torture test. run.py is the way in.

In each round up to 200 clients run transfers between accounts, scans with known results, DDL and
VACUUM, while reloads change the bufscale.* settings, in half of the rounds the pool's size too.
Page lists are warmed, a faked memory limit comes and goes, and readers stall while they reuse a
snapshot. One fault strikes: a process is killed, or writes fail.

Afterwards no acknowledged transfer may be missing, no buffer leaked and no shared structure
inconsistent. pg_amcheck and pg_checksums must pass, the standby must equal the primary, and the
logs may hold only the errors in errors.py. A run also fails if some kind of fault, operation or
setting never had its turn.
"""
