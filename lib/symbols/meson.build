lib_sources += files(
  'debug-file.c',
  'demangle.c',
  'elf-file.c',
  'entry-reader.c',
  'entry-writer.c',
  'extract.c',
  'go.c',
  'jit-map.c',
  'kallsyms.c',
  'merge.c',
  'plt.c',
  'source.c',
  'store.c',
  'symbolizer.c',
  'verify.c',
)
lib_dependencies += [
  dependency('libelf'),
  dependency('liblzma'),
  cc.find_library('iberty', has_headers: 'libiberty/demangle.h',
    header_args: '-DHAVE_DECL_BASENAME=1'),
  threads,
]
