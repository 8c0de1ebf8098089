# contrib/bufscale/Makefile

MODULE_big = bufscale
OBJS = $(WIN32RES)
OBJS += advice_view.o
OBJS += bufscale.o
OBJS += counters.o
OBJS += metrics.o
OBJS += relations.o
OBJS += warm.o

EXTENSION = bufscale
DATA = bufscale--1.0.sql bufscale--1.0--1.1.sql bufscale--1.1--1.2.sql
DATA += bufscale--1.2--1.3.sql
DATA += bufscale--1.3--1.4.sql
PGFILEDESC = "bufscale - views of the partitioned buffer manager"

REGRESS = bufscale

ifdef USE_PGXS
PG_CONFIG = pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
else
subdir = contrib/bufscale
top_builddir = ../..
include $(top_builddir)/src/Makefile.global
include $(top_srcdir)/contrib/contrib-global.mk
endif
