"""bufscale-cluster: check a cluster, switch it to bufscale, and take it back.

The package installs this directory with cli.py and process.py, so it imports no other module
of the scripts. Each file uses only those above it:

    layout.py        where the package and the distribution keep things
    instance.py      a data directory, and the server that runs on it
    installation.py  a PostgreSQL's programs, and the files that its server would find
    sizes.py         the settings that size the pool, and what the server makes of them
    memory.py        how much memory the machine would have for a server
    finding.py       what a check reports
    fit.py           whether the new server's pool would fit in memory
    imports.py       which libraries might notice how bufscale differs from stock
    checks.py        all that would break if another installation served an instance
    selection.py     the option in pg_ctl.conf that makes a cluster run bufscale
    debian.py        Debian's clusters, and their restart with another server
    warm.py          the primary's list of pages, handed to a standby
    upgrade.py       the hook for pg_upgradecluster
    command.py       the command line
"""
