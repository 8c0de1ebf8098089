# src/backend/storage/buffer/bufscale/monitor/Makefile

subdir = src/backend/storage/buffer/bufscale/monitor
top_builddir = ../../../../../..
include $(top_builddir)/src/Makefile.global

OBJS += baseline.o

include $(top_srcdir)/src/backend/common.mk
