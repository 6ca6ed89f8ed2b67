#include "format/input/identify.h"

#include "format/input/mangled.h"
#include "format/jfr/header.h"
#include "format/nettrace/framer.h"

#define SIGNATURE(offset, literal, what) \
	{ \
		offset, literal, sizeof(literal) - 1, what \
	}
#define CTF_METADATA "the metadata of a CTF trace; give its folder"
#define HEAP_SNAPSHOT "a heap snapshot, not a trace; use: sideflame heap FILE"
#define REPLACED "\xef\xbf\xbd"

static const struct {
	size_t offset;
	const char *magic;
	size_t size;
	const char *what;
} signatures[] = {
	SIGNATURE(35, "\x0a\0\0\0GCHeapDump", HEAP_SNAPSHOT),
	SIGNATURE(0, "JAVA PROFILE 1.0", HEAP_SNAPSHOT),
	SIGNATURE(
		4, "!FastSerialization.1",
		"a netperf trace (.NET Core 2) or an .etlx file, not nettrace; PerfView reads those"),
	SIGNATURE(0, "PERFILE2", "a perf.data file; use: perf script -i FILE | sideflame ... -"),
	SIGNATURE(0, "\xc1\x1f\xfc\xc1", "one stream of a CTF trace; give its folder"),
	SIGNATURE(0, "\x57\x1d\xd1\x75", CTF_METADATA),
	SIGNATURE(0, "/* CTF 1.", CTF_METADATA),
	SIGNATURE(0, "\177ELF", "an ELF program, library or core dump, not a trace"),
	SIGNATURE(0, "MZ\x90\0", "a Windows program or a .NET assembly, not a trace"),
	SIGNATURE(0, "MDMP", "a minidump, not a trace"),
	SIGNATURE(0,
		  "\xfd"
		  "7zXZ\0",
		  "xz-compressed; use: xz -dc FILE | sideflame ... -"),
	SIGNATURE(0, "BZh", "bzip2-compressed; use: bzip2 -dc FILE | sideflame ... -"),
	SIGNATURE(0, "7z\xbc\xaf", "a 7-Zip archive; unpack it first"),
	SIGNATURE(0, "PK\x05\x06", "an empty zip file"),
	SIGNATURE(257, "ustar", "a tar archive; use: tar -xOf FILE | sideflame ... -"),
	SIGNATURE(0, "\xff\xfeN\0e\0t\0t\0", MANGLED_INTO("UTF-16")),
	SIGNATURE(0,
		  "\xff\xfe"
		  "F\0L\0R\0\0\0",
		  MANGLED_INTO("UTF-16")),
	SIGNATURE(0, "\xff\xfe\x1f\0", MANGLED_INTO("UTF-16")),
	SIGNATURE(0, "\xff\xfeP\0K\0\3\0", MANGLED_INTO("UTF-16")),
	SIGNATURE(0, "\xef\xbb\xbf" NETTRACE_MAGIC, MANGLED_INTO("UTF-8")),
	SIGNATURE(0, "\xef\xbb\xbf" JFR_MAGIC, MANGLED_INTO("UTF-8")),
	SIGNATURE(0, "\x1f" REPLACED, MANGLED_INTO("UTF-8")),
	SIGNATURE(0, "(" REPLACED "/" REPLACED, MANGLED_INTO("UTF-8")),
	SIGNATURE(0, "\xff\xfe", "UTF-16 text, not a trace"),
	SIGNATURE(0, "\xfe\xff", "UTF-16 text, not a trace"),
	SIGNATURE(0, "version https://git-lfs",
		  "a Git LFS pointer, not the trace; run: git lfs pull"),
};

static bool is_text(struct bytes head)
{
	for (size_t i = 0; i < head.size; i++)
		if (head.data[i] < ' ' && (!head.data[i] || !strchr("\t\n\r\f\x1b", head.data[i])))
			return false;
	return true;
}

static const char *identify_text(struct bytes head)
{
	size_t start = BYTES_START_WITH(head, "\xef\xbb\xbf") ? 3 : 0;

	while (start + 1 < head.size && head.data[start] <= ' ')
		start++;
	int first = start < head.size ? head.data[start] : 0;
	if (first == '{')
		return "JSON text, but no speedscope file; if it is a converted profile, use the original";
	return first == '<' ? "HTML or XML text, not a trace" : "a text file, not a trace";
}

static bool has_trace_after_text(struct bytes head)
{
	const uint8_t *trace =
		memmem(head.data, head.size, "\n" NETTRACE_MAGIC, strlen("\n" NETTRACE_MAGIC)) ?:
			memmem(head.data, head.size, "\n" JFR_MAGIC, sizeof("\n" JFR_MAGIC));

	return trace && !is_text(head) &&
	       is_text((struct bytes){ head.data, (size_t)(trace - head.data) });
}

const char *identify_foreign(struct bytes head)
{
	if (!head.size)
		return "an empty file";
	if (head.size < strlen(NETTRACE_MAGIC) && !memcmp(head.data, NETTRACE_MAGIC, head.size))
		return "a trace that is cut short within its first bytes";
	for (size_t i = 0; i < ARRAY_SIZE(signatures); i++)
		if (head.size >= signatures[i].offset + signatures[i].size &&
		    !memcmp(head.data + signatures[i].offset, signatures[i].magic,
			    signatures[i].size))
			return signatures[i].what;
	if (has_trace_after_text(head))
		return "a trace with messages mixed in, as a terminal or 2>&1 does; with kubectl or "
		       "docker, leave out -t";
	return is_text(head) ? identify_text(head) :
			       "binary data in no format that sideflame reads";
}
