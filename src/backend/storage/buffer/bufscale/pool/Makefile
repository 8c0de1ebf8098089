# src/backend/storage/buffer/bufscale/pool/Makefile

subdir = src/backend/storage/buffer/bufscale/pool
top_builddir = ../../../../../..
include $(top_builddir)/src/Makefile.global

OBJS += block_memory.o
OBJS += freelists.o
OBJS += hands.o
OBJS += huge_segment.o
OBJS += numa_layout.o
OBJS += numa_placement.o
OBJS += partitions.o
OBJS += sizes.o

include $(top_srcdir)/src/backend/common.mk
