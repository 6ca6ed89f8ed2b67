targets = {
  'agent_ring': [],
  'aot_metadata': [],
  'binary': [],
  'clr_heap': [],
  'command_line': ['../../src/cli/args.c'],
  'gcdump': [],
  'hotspot': [],
  'hprof': [],
  'input': [],
  'pdb': [],
  'perf_map': [],
  'replies': [],
  'request_events': [],
}
foreach name, more_sources : targets
  executable(
    'fuzz_' + name,
    'fuzz_' + name + '.c',
    more_sources,
    dependencies: core,
    link_args: '-fsanitize=fuzzer',
  )
endforeach
