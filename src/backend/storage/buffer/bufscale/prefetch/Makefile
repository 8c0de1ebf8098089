# src/backend/storage/buffer/bufscale/prefetch/Makefile

subdir = src/backend/storage/buffer/bufscale/prefetch
top_builddir = ../../../../../..
include $(top_builddir)/src/Makefile.global

OBJS += miss_prefetch.o
OBJS += scan_prefetch.o

include $(top_srcdir)/src/backend/common.mk
