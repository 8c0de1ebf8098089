# The server module that counts writes to shared cache lines.
# bench/run.sh sharing builds it in a copy of this directory, and installs nothing.

PG_CONFIG = pg_config

MODULE_big = bufsharing
OBJS = names.o trace.o

PG_CFLAGS = -Werror

PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
