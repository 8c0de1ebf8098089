# src/backend/storage/buffer/bufscale/victim/Makefile

subdir = src/backend/storage/buffer/bufscale/victim
top_builddir = ../../../../../..
include $(top_builddir)/src/Makefile.global

OBJS += search.o

include $(top_srcdir)/src/backend/common.mk
