# src/backend/storage/buffer/bufscale/machine/Makefile

subdir = src/backend/storage/buffer/bufscale/machine
top_builddir = ../../../../../..
include $(top_builddir)/src/Makefile.global

OBJS += memory_room.o
OBJS += seccomp.o

include $(top_srcdir)/src/backend/common.mk
