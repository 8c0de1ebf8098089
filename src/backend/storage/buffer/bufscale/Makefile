# src/backend/storage/buffer/bufscale/Makefile

subdir = src/backend/storage/buffer/bufscale
top_builddir = ../../../../..
include $(top_builddir)/src/Makefile.global

SUBDIRS += advice
SUBDIRS += bgwriter
SUBDIRS += hotpage
SUBDIRS += keep
SUBDIRS += lookup
SUBDIRS += machine
SUBDIRS += monitor
SUBDIRS += policy
SUBDIRS += pool
SUBDIRS += prefetch
SUBDIRS += procs
SUBDIRS += readahead
SUBDIRS += victim

OBJS += modules.o
OBJS += settings.o

include $(top_srcdir)/src/backend/common.mk
