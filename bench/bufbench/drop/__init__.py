"""The benchmark of DROP and TRUNCATE. docs/drop.md explains it.

__main__    the command
plan        the cases, and the order in which servers take their turns
loads       the SQL
servers     the data and WAL that all servers start from, and one server's turn
tables      from turns to figures, and those on the terminal
"""
