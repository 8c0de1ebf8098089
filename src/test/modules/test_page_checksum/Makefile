# src/test/modules/test_page_checksum/Makefile

PGFILEDESC = "test_page_checksum - test code for page checksums"

MODULES = test_page_checksum

EXTENSION = test_page_checksum
DATA = test_page_checksum--1.0.sql

TAP_TESTS = 1

ifdef USE_PGXS
PG_CONFIG = pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
else
subdir = src/test/modules/test_page_checksum
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global
include $(top_srcdir)/contrib/contrib-global.mk
endif
