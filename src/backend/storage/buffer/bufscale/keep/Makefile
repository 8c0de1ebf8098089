# src/backend/storage/buffer/bufscale/keep/Makefile

subdir = src/backend/storage/buffer/bufscale/keep
top_builddir = ../../../../../..
include $(top_builddir)/src/Makefile.global

OBJS += keep_buffers.o
OBJS += keep_files.o

include $(top_srcdir)/src/backend/common.mk
