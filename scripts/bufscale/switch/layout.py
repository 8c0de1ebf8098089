"""Where the package and the distribution keep things."""

from pathlib import Path

MAJOR = "18"
PREFIX = Path("/usr/lib/bufscale") / MAJOR
BIN = PREFIX / "bin"
LAUNCHER = PREFIX / "libexec/postgres"  # what a switched cluster's pg_ctl.conf names

# package/distribution-files.patch makes the packaged server look in the last two.
DISTRIBUTION_BIN = Path("/usr/lib/postgresql") / MAJOR / "bin"
DISTRIBUTION_LIB = Path("/usr/lib/postgresql") / MAJOR / "lib"
DISTRIBUTION_SHARE = Path("/usr/share/postgresql") / MAJOR
