# src/backend/storage/buffer/bufscale/warm/Makefile

subdir = src/backend/storage/buffer/bufscale/warm
top_builddir = ../../../../../..
include $(top_builddir)/src/Makefile.global

OBJS += page_list.o
OBJS += warm_start.o
OBJS += warming.o

include $(top_srcdir)/src/backend/common.mk
