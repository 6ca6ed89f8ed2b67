# The module is built against the headers of both, and linked against neither.
mono_headers = [dependency('mono-2', required: false), dependency('lttng-ust', version: '>= 2.13', required: false)]
has_mono_module = mono_headers[0].found() and mono_headers[1].found() and has_agents

if has_mono_module
  mono_module = shared_module(
    'mono-profiler-sideflame',
    ['code.c', 'events.c', 'module.c', 'provider.c'],
    dependencies: [
      mono_headers[0].as_system().partial_dependency(compile_args: true, includes: true),
      mono_headers[1].as_system().partial_dependency(compile_args: true, includes: true),
    ],
    # The calls that these bring in are not in every C library.
    c_args: ['-U_FORTIFY_SOURCE', '-U_FILE_OFFSET_BITS', guest_arguments],
    link_args: ['-nostdlib', '-Wl,-z,nodelete', '-Wl,--strip-debug'],
    gnu_symbol_visibility: 'hidden',
    override_options: ['b_lto=false', 'b_sanitize=none'],
    install: true,
    install_dir: 'lib',
  )
else
  mono_module = configure_file(
    output: 'libmono-profiler-sideflame.so',
    command: ['true'],
    capture: true,
  )
endif

mono_module_file = custom_target(
  'mono_module_file.h',
  input: mono_module,
  output: 'mono_module_file.h',
  command: [find_program('../../scripts/embed'), 'agent', '@INPUT@'],
  capture: true,
)
mono_module_include = include_directories('..')
