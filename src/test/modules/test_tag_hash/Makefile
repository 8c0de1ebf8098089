# src/test/modules/test_tag_hash/Makefile

PGFILEDESC = "test_tag_hash - test code for the hash of buffer tags"

MODULES = test_tag_hash

EXTENSION = test_tag_hash
DATA = test_tag_hash--1.0.sql

TAP_TESTS = 1

ifdef USE_PGXS
PG_CONFIG = pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
else
subdir = src/test/modules/test_tag_hash
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global
include $(top_srcdir)/contrib/contrib-global.mk
endif
