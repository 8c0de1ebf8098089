# src/test/modules/test_bufscale/Makefile

PGFILEDESC = "test_bufscale - test code for the bufscale patches"

MODULE_big = test_bufscale
OBJS = $(WIN32RES)
OBJS += test_advice.o
OBJS += test_buf_numa.o
OBJS += test_buffers.o
OBJS += test_check.o
OBJS += test_duties.o
OBJS += test_guard.o
OBJS += test_guess.o
OBJS += test_hash.o
OBJS += test_hotpage.o
OBJS += test_huge.o
OBJS += test_lookup.o
OBJS += test_lsn.o
OBJS += test_prefetch.o
OBJS += test_readahead.o
OBJS += test_relscan.o
OBJS += test_resize.o
OBJS += test_snapshots.o
OBJS += test_warm.o

EXTENSION = test_bufscale
DATA = test_bufscale--1.0.sql

EXTRA_INSTALL = src/test/modules/injection_points
EXTRA_INSTALL += contrib/bufscale
EXTRA_INSTALL += contrib/pg_buffercache
EXTRA_INSTALL += src/test/modules/test_tag_hash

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
