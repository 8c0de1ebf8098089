# src/backend/storage/buffer/bufscale/advice/Makefile

subdir = src/backend/storage/buffer/bufscale/advice
top_builddir = ../../../../../..
include $(top_builddir)/src/Makefile.global

OBJS += advice.o
OBJS += model_hotcold.o
OBJS += models.o
OBJS += sample_queue.o
OBJS += sampling.o

model_hotcold.o: model_hotcold.c $(srcdir)/../policy/hotcold_rules.c

include $(top_srcdir)/src/backend/common.mk
