# Copyright (c) 2026, the bufscale contributors

backend_sources += files(
  'modules.c',
  'settings.c',
)

subdir('bgwriter')
subdir('hotpage')
subdir('keep')
subdir('lookup')
subdir('machine')
subdir('policy')
subdir('pool')
subdir('prefetch')
subdir('procs')
subdir('victim')
