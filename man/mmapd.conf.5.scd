mmapd.conf(5)

# NAME

mmapd.conf - configuration file of mmapd

# SYNOPSIS

_/etc/mmapd.conf_

# DESCRIPTION

*mmapd*(8) reads the file that *--config* names; _mmapd.service_ names
_/etc/mmapd.conf_. Flags on the command line win over the file, and a target
among them replaces the file's.

Each line is _key_ *=* _value_, in the section *[mmapd]* or before any section.
A comment starts with *#* or *;*, at the start of a line or after a space. A
value can be put in single or double quotes. Of a repeated key the last counts,
except that *pid* adds up. Letter case, indentation, *\_* for *-* in a key, CRLF
and a byte order mark make no difference. The file is UTF-8, of at most 1M.

An error names the file, the line and, for an unknown key, the nearest one. To
try a file without recording:

```
mmapd --config /etc/mmapd.conf --check
```

# KEYS

Each key is the long option of that name in *mmapd*(8), which explains it. Only
*--config*, *--check*, *--help*, *--version* and a _COMMAND_ have none. A switch
takes *yes* or *no*; *true*, *false*, *on*, *off*, *1* and *0* do as well.

[[ *Key*
:[ *Value*
:[ *A change takes*
|  all
:  a switch
:  a restart
|  cgroup
:  a path
:  a restart
|  pid
:  numbers, with commas or spaces
:  a restart
|  frequency
:  a number, or off
:  a reload
|  unmaps
:  auto, trace or poll
:  a reload
|  map-stacks
:  yes, no, or a size
:  a reload
|  faults
:  a number, or off
:  a reload
|  budget
:  a percentage, or off
:  a reload
|  rotate-size, max-size
:  a size
:  a reload
|  rotate-interval, max-age
:  a span
:  a reload
|  log-dir, metrics-file
:  a path
:  a restart
|  stack-size, buffer-size
:  a size
:  a restart
|  attach
:  auto, task or cpu
:  a restart
|  duration
:  a span
:  a restart
|  no-data, quiet
:  a switch
:  a restart

Exactly one of *all*, *cgroup* and *pid* must be set, here or by a flag. A
relative path starts from the working directory of *mmapd*.

A reload is *systemctl reload mmapd*, or SIGHUP. It leaves no gap in mappings.
After an error the old settings stay, all of them. A change that takes a restart
draws a warning.

# PATHS UNDER SYSTEMD

_mmapd.service_ can write only to _/var/log/mmapd_ and _/run/mmapd_. For a log
elsewhere, give the directory to the user *mmapd*, and add *ReadWritePaths=*
with *systemctl edit mmapd*.

# EXAMPLE

```
[mmapd]
cgroup = /system.slice
frequency = 49
map-stacks = 1M     # who makes the large mappings
max-size = 4G
metrics-file = /run/mmapd/mmapd.prom
```

Debian's node_exporter then finds the metrics after:

```
ln -s /run/mmapd/mmapd.prom /var/lib/prometheus/node-exporter/
```

# SEE ALSO

*mmapd*(8), *mmapctl*(1)
