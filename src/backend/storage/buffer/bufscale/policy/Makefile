# src/backend/storage/buffer/bufscale/policy/Makefile

subdir = src/backend/storage/buffer/bufscale/policy
top_builddir = ../../../../../..
include $(top_builddir)/src/Makefile.global

OBJS += clock.o
OBJS += hotcold.o
OBJS += hotcold_balance.o
OBJS += hotcold_ghosts.o
OBJS += policies.o

hotcold.o: hotcold.c hotcold_rules.c

include $(top_srcdir)/src/backend/common.mk
