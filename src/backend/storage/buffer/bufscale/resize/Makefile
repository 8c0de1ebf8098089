# src/backend/storage/buffer/bufscale/resize/Makefile

subdir = src/backend/storage/buffer/bufscale/resize
top_builddir = ../../../../../..
include $(top_builddir)/src/Makefile.global

OBJS += block_memory.o
OBJS += draining.o
OBJS += guard.o
OBJS += memory_system.o
OBJS += moves.o
OBJS += resize.o
OBJS += sizes.o

include $(top_srcdir)/src/backend/common.mk
