# src/backend/storage/buffer/bufscale/bgwriter/Makefile

subdir = src/backend/storage/buffer/bufscale/bgwriter
top_builddir = ../../../../../..
include $(top_builddir)/src/Makefile.global

OBJS += cleaning.o
OBJS += collapse.o
OBJS += draining.o
OBJS += feeding.o
OBJS += resize.o

include $(top_srcdir)/src/backend/common.mk
