sideflame(1)

# NAME

sideflame - profile and trace .NET and JVM processes, and convert their traces

# SYNOPSIS

*sideflame* _VERB_ [_OPTION_]...

*sideflame* *--help* | *--version*

# DESCRIPTION

sideflame profiles and traces .NET (CoreCLR, NativeAOT, Mono) and JVM processes
in containers, from the host or a sidecar. The process needs no restart and no
SDK. It also reads what dotnet-trace, Flight Recorder, LTTng and perf recorded.

Data goes to standard output; progress, warnings and errors to standard error.

# VERBS

; scripts/manuals lists the verbs here.

# VALUES

An option's value is the next word, or follows *=* or *:*. A flag may be given
*true* or *false* in the same ways.

_DURATION_
	30, 30s, 5m, 1h, hh:mm:ss or dd:hh:mm:ss

_INTERVAL_
	10ms, 500us or 99hz

_SIZE_
	500kB, 100MB or 1GiB

_INPUT_
	A trace, recognized by its content, plain or in gzip, zstd or zip; *-* is
	standard input

_FORMAT_
	In any letter case. Without it, the extension of the output decides

# EXIT STATUS

0 for success, also with a warning; 1 for failure; 2 for a wrong call.
*--strict* makes loss or damage a failure. *collect* passes on the status of a
command that it launched and that ended by itself.

# EXAMPLES

```
sideflame ps                     # which processes are there?
sideflame profile                # a flame graph of the one in sight
sideflame doctor                 # why that failed, and what to change
sideflame convert app.nettrace -o app.html
```

# FILES

Under the folder that holds *bin/sideflame*:

_lib/libmono-profiler-sideflame.so_
	The module that Mono loads for *--profile=sideflame*

_lib/sideflame/_
	The static programs that *kubectl-sideflame*(1) sends into pods

_share/doc/sideflame/_
	The full manual, one topic a page, and the licences
