# Copyright (c) 2026, the bufscale contributors

backend_sources += files(
  'duties.c',
  'modules.c',
  'settings.c',
)

subdir('advice')
subdir('feeding')
subdir('hotpage')
subdir('huge')
subdir('keep')
subdir('keepnames')
subdir('lookup')
subdir('machine')
subdir('monitor')
subdir('numa')
subdir('policy')
subdir('pool')
subdir('prefetch')
subdir('readahead')
subdir('registry')
subdir('resize')
subdir('victim')
subdir('warm')
