# src/backend/storage/buffer/bufscale/feeding/Makefile

subdir = src/backend/storage/buffer/bufscale/feeding
top_builddir = ../../../../../..
include $(top_builddir)/src/Makefile.global

OBJS += feeding.o
OBJS += queues.o

include $(top_srcdir)/src/backend/common.mk
