# It runs in processes that know nothing of our build: no C library, sanitizer or symbol version.
has_agents = host_machine.cpu_family() in ['x86_64', 'aarch64']
guest_arguments = cc.get_supported_arguments('-mno-outline-atomics')
agent_binary = []
if has_agents
  agent_binary = shared_module(
    'agent',
    'allocations.c',
    'capture.c',
    'faults.c',
    'held.c',
    'holder.c',
    'imports.c',
    'jvm.c',
    'objects.c',
    'resident.c',
    'seccomp.c',
    'session.c',
    'sleepers.c',
    'stack_room.c',
    'timers.c',
    name_prefix: '',
    gnu_symbol_visibility: 'hidden',
    c_args: ['-O2', '-fno-plt', '-fno-sanitize=all', '-fno-stack-protector', '-U_FORTIFY_SOURCE', '-U_FILE_OFFSET_BITS', guest_arguments],
    link_args: [
      '-nostdlib',
      '-Wl,--strip-debug',
      '-Wl,--entry=holder_main,--hash-style=both,-z,nodelete,-z,now,-z,noexecstack',
    ],
    override_options: ['b_lto=false', 'b_sanitize=none', 'b_coverage=false'],
  )
endif

agent_image = custom_target(
  'agent_image.h',
  input: agent_binary,
  output: 'agent_image.h',
  command: [find_program('../scripts/embed'), 'image', agent_binary],
  capture: true,
)
agent_include = include_directories('.')
