project('mmapd', 'c',
  version: '0.2.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-D_FILE_OFFSET_BITS=64',
  '-DMMAPD_VERSION="@0@"'.format(meson.project_version()),
  '-fvisibility=hidden',
  cc.get_supported_arguments(
    '-Wformat=2', '-Wshadow', '-Wundef', '-Wvla', '-Wmissing-prototypes', '-Wstrict-prototypes',
    '-Wno-missing-field-initializers',
  ),
  # Together a tenth of the recorder's time in a storm. gcc loads in pairs what was just stored
  # field by field, which stalls; and it copies small structures with rep movs, which starts slowly.
  cc.get_supported_arguments('-fno-tree-slp-vectorize', '-mstringop-strategy=libcall'),
  language: 'c',
)

if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
  add_project_link_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif

threads = dependency('threads')
xxhash = dependency('libxxhash')
zstd = dependency('libzstd')

subdir('lib')
subdir('daemon')
subdir('ctl')
subdir('examples')
subdir('man')
subdir('units')
if get_option('tests')
  subdir('tests')
endif
