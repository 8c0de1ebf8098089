# src/backend/storage/buffer/bufscale/machine/Makefile

subdir = src/backend/storage/buffer/bufscale/machine
top_builddir = ../../../../../..
include $(top_builddir)/src/Makefile.global

OBJS += huge_system.o
OBJS += memory_system.o
OBJS += numa_choice.o
OBJS += numa_system.o
OBJS += seccomp.o

include $(top_srcdir)/src/backend/common.mk
