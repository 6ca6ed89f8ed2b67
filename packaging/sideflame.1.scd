sideflame(1)

# NAME

sideflame - profile and trace .NET and JVM processes, and convert their traces

# SYNOPSIS

*sideflame* _VERB_ [_OPTION_]...

*sideflame* *--help* | *--version*

# DESCRIPTION

sideflame tells why a .NET (CoreCLR, NativeAOT, Mono) or JVM process is slow,
stuck or growing, from the host or a sidecar. The process needs no restart and
no SDK. It also reads what dotnet-trace, Flight Recorder, LTTng and perf recorded.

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

_FRAME_
	*Cart.Add* matches those whole words anywhere in a name, so not Cart.AddAll.
	*'java.\*'* matches the whole name, with \* for any text. Both leave out the
	parameter list unless they have a bracket, and take / and . for the same.
	*'/Add(All)?/'* is a POSIX extended regular expression. Any one *--include*
	will do, and *--exclude* wins over it

_FORMAT_
	In any letter case. Without it, the extension of the output decides

# EXIT STATUS

0 for success, also with a warning; 1 for failure; 2 for a wrong call.
*--strict* makes loss or damage a failure. *profile* and *collect* pass on the
status of a command that they launched and that ended by itself. *diff* exits
with 1 for a failed gate, and with 2 for any error.

# ENVIRONMENT

*DEBUGINFOD_URLS*
	The debuginfod servers that *--fetch-symbols* asks first, separated by spaces

*SIDEFLAME_SYMBOL_SERVERS*
	Servers with Microsoft's layout, for debug files and PDBs. The default is
	https://msdl.microsoft.com/download/symbols; if it is empty, none is asked

*XDG_CACHE_HOME*
	Fetched files are kept in _sideflame/symbols_ there (default _~/.cache_).
	Nothing removes them, and the folder can be deleted at any time

*https_proxy*, *no_proxy*
	As for curl

*TMPDIR*
	The first choice for temporary files, before _/tmp_, _/var/tmp_ and the
	working folder

# EXAMPLES

```
sideflame ps                     # which processes are there?
sideflame report                 # what is wrong with the one in sight
sideflame profile                # its flame graph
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
