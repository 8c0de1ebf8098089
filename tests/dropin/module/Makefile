# Built against stock PostgreSQL by tests/dropin/test_binaries.py.

MODULES = stock_probe
EXTENSION = stock_probe
DATA = stock_probe--1.0.sql
PG_CFLAGS = -Werror

PG_CONFIG = pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
