"""scripts/package: a Debian package of the server, and an archive of this project."""
