# Copyright (c) 2026, the bufscale contributors

backend_sources += files(
  'keep_changes.c',
  'keep_names.c',
  'keep_refresh.c',
  'keep_settings.c',
)
