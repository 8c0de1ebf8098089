# src/backend/storage/buffer/bufscale/procs/Makefile

subdir = src/backend/storage/buffer/bufscale/procs
top_builddir = ../../../../../..
include $(top_builddir)/src/Makefile.global

OBJS += proc_pinning.o
OBJS += proc_placement.o

include $(top_srcdir)/src/backend/common.mk
