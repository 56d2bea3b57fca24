libmmapd = shared_library('mmapd',
  'convert.c', 'endings.c', 'events.c', 'log.c', 'maps.c', 'resolve.c', 'usage.c',
  dependencies: core,
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'libmmapd.map',
  link_depends: 'libmmapd.map',
  # A sanitizer's runtime can be left to the program.
  override_options: get_option('b_sanitize') == 'none' ? [] : ['b_lundef=false'],
  version: meson.project_version(),
  soversion: 0,
  install: true,
)
public = declare_dependency(link_with: libmmapd, include_directories: lib_includes)

install_headers('../../include/mmapd.h')
# By name and not by target, or it would require the packages of what the library uses inside.
import('pkgconfig').generate(
  name: 'libmmapd',
  description: 'Reads the logs of mmapd, a flight recorder for address spaces',
  libraries: ['-L${libdir}', '-lmmapd'],
)
