# src/backend/storage/buffer/bufscale/registry/Makefile

subdir = src/backend/storage/buffer/bufscale/registry
top_builddir = ../../../../../..
include $(top_builddir)/src/Makefile.global

OBJS += partitions.o

include $(top_srcdir)/src/backend/common.mk
