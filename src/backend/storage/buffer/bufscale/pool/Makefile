# src/backend/storage/buffer/bufscale/pool/Makefile

subdir = src/backend/storage/buffer/bufscale/pool
top_builddir = ../../../../../..
include $(top_builddir)/src/Makefile.global

OBJS += cleaning.o
OBJS += freelists.o
OBJS += hands.o

include $(top_srcdir)/src/backend/common.mk
