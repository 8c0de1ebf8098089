# Copyright (c) 2026, the bufscale contributors

backend_sources += files(
  'modules.c',
  'settings.c',
)

subdir('advice')
subdir('bgwriter')
subdir('hotpage')
subdir('keep')
subdir('lookup')
subdir('machine')
subdir('monitor')
subdir('policy')
subdir('pool')
subdir('prefetch')
subdir('procs')
subdir('readahead')
subdir('victim')
