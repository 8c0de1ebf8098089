# src/backend/storage/buffer/bufscale/readahead/Makefile

subdir = src/backend/storage/buffer/bufscale/readahead
top_builddir = ../../../../../..
include $(top_builddir)/src/Makefile.global

OBJS += disk_waits.o
OBJS += page_copies.o
OBJS += read_hints.o

include $(top_srcdir)/src/backend/common.mk
