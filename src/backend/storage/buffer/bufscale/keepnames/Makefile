# src/backend/storage/buffer/bufscale/keepnames/Makefile

subdir = src/backend/storage/buffer/bufscale/keepnames
top_builddir = ../../../../../..
include $(top_builddir)/src/Makefile.global

OBJS += keep_changes.o
OBJS += keep_names.o
OBJS += keep_refresh.o
OBJS += keep_settings.o

include $(top_srcdir)/src/backend/common.mk
