mmapd.conf(5)

# NAME

mmapd.conf - configuration file of mmapd

# SYNOPSIS

_/etc/mmapd.conf_

# DESCRIPTION

*mmapd*(8) reads a configuration file only if *--config* names one.
_mmapd.service_ names _/etc/mmapd.conf_.

Options on the command line override the file. If the command line names a
target (*--all*, *--cgroup*, *--pid* or a _COMMAND_), *mmapd* ignores the file's
target.

An error message gives the file name and line number. For an unknown key, it
also suggests the most similar valid key. To test a file without recording:

```
mmapd --config /etc/mmapd.conf --check
```

# SYNTAX

The file is UTF-8 text of at most 1M.

- Each setting is a line of the form _key_ *=* _value_. It belongs in the
  section *[mmapd]*, or before the first section header.
- A comment starts with *#* or *;*, at the start of a line or after a space.
- A value may be enclosed in single or double quotes.
- If a key is repeated, the last value is used. The exception is *pid*, whose
  values are combined.
- Keys, the section name and keywords such as *yes* are case-insensitive. A key
  may be written with *\_* instead of *-*.
- Indentation, CRLF line endings and a byte order mark are ignored.

# KEYS

Each key is the name of a long option, and *mmapd*(8) explains what it does.
*--config*, *--check*, *--help*, *--version* and _COMMAND_ can be given only on
the command line.

A boolean is *yes*, *true*, *on* or *1*; or *no*, *false*, *off* or *0*. Sizes
and time spans are written as on the command line.

[[ *Key*
:[ *Value*
:[ *A change requires*
|  all
:  a boolean
:  a restart
|  cgroup
:  a path
:  a restart
|  pid
:  pids, separated by commas or spaces
:  a restart
|  frequency
:  a number, or off
:  a reload
|  unmaps
:  auto, trace or poll
:  a reload
|  map-stacks, heap
:  yes, no, or a size
:  a reload
|  faults
:  a number, or off
:  a reload
|  budget, heap-cost
:  a percentage, or off
:  a reload
|  rotate-size, max-size
:  a size
:  a reload
|  rotate-interval, max-age
:  a time span
:  a reload
|  log-dir, metrics-file
:  a path
:  a restart
|  host, kubelet-root
:  a name, a cgroup
:  a restart
|  stack-size, buffer-size
:  a size
:  a restart
|  runtimes
:  a list, or *none*
:  a restart
|  attach
:  auto, task or cpu
:  a restart
|  duration
:  a time span
:  a restart
|  no-children, no-data, quiet
:  a boolean
:  a restart

Exactly one of *all*, *cgroup* and *pid* must be set, unless the command line
names a target. Relative paths start from the working directory of *mmapd*.

# RELOADING

To reload the file, run *systemctl reload mmapd* or send SIGHUP to *mmapd*.
Reloading causes no gap in the mappings. If it fails, *mmapd* keeps all of its
old settings. If a changed key requires a restart, *mmapd* prints a warning and
keeps that key's old value.

# PATHS UNDER SYSTEMD

_mmapd.service_ can write only to _/var/log/mmapd_ and _/run/mmapd_. To keep the
log elsewhere, make the user *mmapd* the owner of that directory. Then add the
directory to *ReadWritePaths=* with *systemctl edit mmapd*.

# EXAMPLE

```
[mmapd]
cgroup = /system.slice
frequency = 49
map-stacks = 1M     # call stacks for mappings of 1M or more
max-size = 4G
metrics-file = /run/mmapd/mmapd.prom
```

To let Debian's node_exporter find that metrics file, link to it:

```
ln -s /run/mmapd/mmapd.prom /var/lib/prometheus/node-exporter/
```

# SEE ALSO

*mmapd*(8), *mmapctl*(1)
