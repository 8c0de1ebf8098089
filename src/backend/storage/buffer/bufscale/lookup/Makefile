# src/backend/storage/buffer/bufscale/lookup/Makefile

subdir = src/backend/storage/buffer/bufscale/lookup
top_builddir = ../../../../../..
include $(top_builddir)/src/Makefile.global

OBJS += fingerprints.o
OBJS += hint_lookup.o
OBJS += miss_locks.o
OBJS += passes.o

include $(top_srcdir)/src/backend/common.mk
