# src/backend/storage/buffer/bufscale/Makefile

subdir = src/backend/storage/buffer/bufscale
top_builddir = ../../../../..
include $(top_builddir)/src/Makefile.global

SUBDIRS += advice
SUBDIRS += feeding
SUBDIRS += hotpage
SUBDIRS += huge
SUBDIRS += keep
SUBDIRS += keepnames
SUBDIRS += lookup
SUBDIRS += machine
SUBDIRS += monitor
SUBDIRS += numa
SUBDIRS += policy
SUBDIRS += pool
SUBDIRS += prefetch
SUBDIRS += readahead
SUBDIRS += registry
SUBDIRS += resize
SUBDIRS += victim
SUBDIRS += warm

OBJS += duties.o
OBJS += modules.o
OBJS += settings.o

include $(top_srcdir)/src/backend/common.mk
