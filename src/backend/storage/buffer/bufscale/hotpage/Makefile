# src/backend/storage/buffer/bufscale/hotpage/Makefile

subdir = src/backend/storage/buffer/bufscale/hotpage
top_builddir = ../../../../../..
include $(top_builddir)/src/Makefile.global

OBJS += hotpage_heat.o
OBJS += hotpage_holds.o

include $(top_srcdir)/src/backend/common.mk
