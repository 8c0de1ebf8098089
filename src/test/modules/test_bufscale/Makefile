# src/test/modules/test_bufscale/Makefile

PGFILEDESC = "test_bufscale - test code for the bufscale patches"

MODULE_big = test_bufscale
OBJS = \
	$(WIN32RES) \
	test_buf_numa.o \
	test_buffers.o \
	test_check.o \
	test_checksum.o \
	test_hash.o \
	test_lookup.o \
	test_relscan.o

EXTENSION = test_bufscale
DATA = test_bufscale--1.0.sql

EXTRA_INSTALL = contrib/bufscale \
	contrib/pg_buffercache \
	src/test/modules/injection_points

TAP_TESTS = 1

export enable_injection_points

ifdef USE_PGXS
PG_CONFIG = pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
else
subdir = src/test/modules/test_bufscale
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global
include $(top_srcdir)/contrib/contrib-global.mk
endif
