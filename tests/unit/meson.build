foreach name : [
  'cgroup',
  'code_map',
  'command',
  'csharp',
  'event',
  'getter',
  'heap',
  'hotspot',
  'idmap',
  'java_name',
  'metadata',
  'mono',
  'radix',
  'records',
  'symbols',
  'task',
  'text',
  'timeline',
  'units',
  'unwind',
  'waits',
]
  test(
    name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: [core, cmocka], build_by_default: not static),
    timeout: 120,
  )
endforeach
