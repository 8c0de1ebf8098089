"""The user's own data. The original is only read, and its copy must never act in its place.

dump        restoring what pg_dump wrote
backup      copying a stopped cluster or a base backup
isolation   what keeps either copy to itself
confinement what keeps its server from programs and other files
"""
