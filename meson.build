project(
  'sideflame',
  'c',
  version: '0.2.0',
  license: 'MIT',
  meson_version: '>= 0.61',
  default_options: [
    'c_std=gnu11',
    'warning_level=2',
    'werror=true',
    'buildtype=debugoptimized',
    'b_lto=true',
    'b_pie=true',
  ],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-D_FILE_OFFSET_BITS=64',
  cc.get_supported_arguments(
    '-Wshadow',
    '-Wformat=2',
    '-Wvla',
    '-Wstrict-prototypes',
    '-Wmissing-prototypes',
    '-Wno-missing-field-initializers',
    '-fstack-protector-strong',
  ),
  language: 'c',
)

# So that every processor writes the same bytes.
if host_machine.cpu_family() != 'x86_64'
  add_project_arguments('-fsigned-char', '-ffp-contract=off', language: 'c')
endif

static = get_option('static')
libraries = [
  dependency('threads'),
  dependency('zlib', static: static),
  dependency('libzstd', static: static),
  dependency('libxxhash', static: static),
  dependency('libelf', static: static),
  dependency('libdw', static: static),
  dependency('liblzma', static: static),
  cc.find_library('iberty', has_headers: 'libiberty/demangle.h'),
  cc.find_library(static ? 'yajl_s' : 'yajl', has_headers: 'yajl/yajl_parse.h'),
  cc.find_library('m'),
]

# Its CTF plugin is a shared object, which a static program cannot load.
babeltrace = dependency(static ? '' : 'babeltrace2', required: false)
libraries += babeltrace

# watch loads these when it needs them, so only their headers are used.
curl = dependency(static ? '' : 'libcurl', required: false)
microhttpd = dependency(static ? '' : 'libmicrohttpd', version: '>= 0.9.71', required: false)
foreach loaded : [curl, microhttpd]
  libraries += loaded.partial_dependency(compile_args: true, includes: true)
endforeach
libraries += cc.find_library('dl', required: false)

subdir('agent')
subdir('agent/mono')
subdir('viewer')
subdir('src')

# scripts/notices reads the map.
program = executable(
  'sideflame',
  cli_sources,
  dependencies: core,
  link_args: ['-Wl,-Map=sideflame.map', static ? '-static-pie' : []],
  install: true,
)
subdir('packaging')

cmocka = dependency('cmocka', required: false)
if cmocka.found() and (not static or meson.is_cross_build())
  subdir('tests/unit')
endif
if get_option('fuzz')
  subdir('tests/fuzz')
endif
