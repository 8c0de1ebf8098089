# src/backend/storage/buffer/bufscale/keep/Makefile

subdir = src/backend/storage/buffer/bufscale/keep
top_builddir = ../../../../../..
include $(top_builddir)/src/Makefile.global

OBJS += keep_changes.o
OBJS += keep_files.o
OBJS += keep_marks.o
OBJS += keep_names.o
OBJS += keep_refresh.o
OBJS += keep_settings.o

include $(top_srcdir)/src/backend/common.mk
