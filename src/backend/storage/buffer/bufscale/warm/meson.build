# Copyright (c) 2026, the bufscale contributors

backend_sources += files(
  'page_list.c',
  'warm_start.c',
  'warming.c',
)
