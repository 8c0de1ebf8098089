# The microbenchmarks' server module, and the program that measures liburcu.
# bench/run.sh micro builds them in a copy of this directory, and installs nothing.

PG_CONFIG = pg_config

MODULE_big = bufmicro
OBJS = bufmicro.o pages.o streams.o tables.o
SHLIB_LINK = -lm
EXTRA_CLEAN = lfht

PG_CFLAGS = -Werror
# A server with the lock-free lookup installs its table as a header.
PG_CPPFLAGS := $(if $(wildcard $(shell $(PG_CONFIG) --includedir-server)/storage/buf_hints.h),-DHAVE_BUF_HINTS)

PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

lfht: lfht.c keys.h turn.h
	$(CC) $(CFLAGS) $(CPPFLAGS) -pthread -fno-plt -o $@ $< -lurcu-cds -lurcu-qsbr
