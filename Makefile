# The directory of this file, so that `make -f` builds out of tree.
top := $(patsubst %/,%,$(dir $(firstword $(MAKEFILE_LIST))))

PG_CONFIG ?= pg_config
MARIADB_CONFIG ?= mariadb_config

# The control file alone states the version. PGXN wants three numbers.
release = $(shell sed -n "s/^default_version = '\(.*\)'/\1.0/p" $(top)/tidb_fdw.control)

# These goals install what they need, so they must work before PGXS exists.
harness_goals = test demo bench lint

ifneq ($(filter $(harness_goals),$(MAKECMDGOALS)),)

.PHONY: $(harness_goals)
$(harness_goals):
	@PG_CONFIG='$(PG_CONFIG)' MAKE='$(MAKE)' $(top)/test/run $@

else ifneq ($(MAKECMDGOALS),dist)

EXTENSION = tidb_fdw
MODULE_big = tidb_fdw
PGFILEDESC = "tidb_fdw - foreign data wrapper for TiDB"
DATA = $(patsubst $(top)/%,%,$(wildcard $(top)/sql/tidb_fdw--*.sql))
OBJS = $(patsubst $(top)/%.c,%.o,$(wildcard $(top)/src/*.c $(top)/src/*/*.c))

# Only SQL-callable functions are exported, as PostgreSQL 16 and later arrange.
PG_CFLAGS = -std=gnu23 -fvisibility=hidden
PG_CPPFLAGS = -I$(top)/include \
	$(patsubst -I%,-isystem %,$(shell $(MARIADB_CONFIG) --include)) \
	'-DPGDLLEXPORT=__attribute__((visibility("default")))'
SHLIB_LINK = $(shell $(MARIADB_CONFIG) --libs)

# JIT cannot inline any of this, and bitcode would make clang a requirement.
override with_llvm = no

PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

ifeq ($(wildcard $(includedir_server)/postgres.h),)
$(error $(PG_CONFIG) leads to no server headers: install postgresql-server-dev-VERSION, or set PG_CONFIG)
endif
ifeq ($(shell command -v $(MARIADB_CONFIG)),)
$(error $(MARIADB_CONFIG) is missing: install libmariadb-dev, or set MARIADB_CONFIG)
endif
ifeq ($(filter clean uninstall,$(MAKECMDGOALS)),)
ifeq ($(shell $(CC) -dumpversion | awk -F. '$$1 >= 16'),)
$(error $(CC) is missing or too old: install GCC 16 or later, as docs/install.md shows, or set CC)
endif
endif

$(OBJS): $(wildcard $(top)/include/*.h $(top)/src/*/*.h) | object_dirs

.PHONY: object_dirs
object_dirs:
	@$(MKDIR_P) $(sort $(dir $(OBJS)))

.PHONY: deb
deb: all
	@PG_CONFIG='$(PG_CONFIG)' MAKE='$(MAKE)' $(top)/packaging/make-deb $(release) $(MAJORVERSION)

endif

.PHONY: dist
dist:
	@$(top)/packaging/make-dist $(release)
