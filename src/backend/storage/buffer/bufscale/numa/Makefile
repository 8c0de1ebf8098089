# src/backend/storage/buffer/bufscale/numa/Makefile

subdir = src/backend/storage/buffer/bufscale/numa
top_builddir = ../../../../../..
include $(top_builddir)/src/Makefile.global

OBJS += numa_choice.o
OBJS += numa_layout.o
OBJS += numa_placement.o
OBJS += numa_system.o
OBJS += proc_pinning.o
OBJS += proc_placement.o

include $(top_srcdir)/src/backend/common.mk
