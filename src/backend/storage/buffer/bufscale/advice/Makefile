# src/backend/storage/buffer/bufscale/advice/Makefile

subdir = src/backend/storage/buffer/bufscale/advice
top_builddir = ../../../../../..
include $(top_builddir)/src/Makefile.global

OBJS += advice.o
OBJS += model_hotcold.o
OBJS += models.o
OBJS += sample_queue.o
OBJS += sampling.o

include $(top_srcdir)/src/backend/common.mk
