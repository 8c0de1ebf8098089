# src/backend/storage/buffer/bufscale/huge/Makefile

subdir = src/backend/storage/buffer/bufscale/huge
top_builddir = ../../../../../..
include $(top_builddir)/src/Makefile.global

OBJS += collapse.o
OBJS += huge_segment.o
OBJS += huge_system.o

include $(top_srcdir)/src/backend/common.mk
