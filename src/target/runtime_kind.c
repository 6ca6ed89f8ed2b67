#include "target/runtime_kind.h"

#include "base/fd.h"
#include "base/text.h"
#include "target/access.h"
#include "target/mappings.h"
#include "target/threads.h"

#include <ctype.h>
#include <gelf.h>
#include <stdio.h>
#include <unistd.h>

#define FIRST_WITH_DOTNET_PREFIX 6
#define MAX_SEARCHED (64 * MIB)
#define CHUNK_SIZE (256 * KIB)
#define CONTEXT_SIZE 64 /* around a mark */
#define MAX_SECTIONS 256
#define MAX_NAMES_SIZE MIB

bool runtime_knows_dotnet_prefix(const struct runtime_identity *runtime)
{
	return !*runtime->version || strtol(runtime->version, NULL, 10) >= FIRST_WITH_DOTNET_PREFIX;
}

const char *runtime_kind_name(enum runtime_kind kind)
{
	static const char *const names[] = { "native", "CoreCLR", "NativeAOT", "Mono", "JVM" };

	return names[kind];
}

static bool table_has(Elf_Scn *section, const GElf_Shdr *header, const char *name)
{
	const Elf_Data *data = header->sh_size <= MAX_NAMES_SIZE ? elf_rawdata(section, NULL) :
								   NULL;

	return data && data->d_buf && memmem(data->d_buf, data->d_size, name, strlen(name) + 1);
}

/* A runtime that is linked into the program shows in its section names or its exported symbols. */
static enum runtime_kind kind_of_program(int fd)
{
	enum runtime_kind kind = RUNTIME_NONE;
	Elf_Scn *section = NULL;
	GElf_Ehdr file;

	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	bool is_sane = elf && gelf_getehdr(elf, &file) && file.e_shnum &&
		       file.e_shnum <= MAX_SECTIONS;

	while (is_sane && kind != RUNTIME_NATIVEAOT && (section = elf_nextscn(elf, section))) {
		GElf_Shdr header;

		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_STRTAB)
			continue;
		if (elf_ndxscn(section) == file.e_shstrndx) {
			if (table_has(section, &header, "managedcode"))
				kind = RUNTIME_NATIVEAOT;
		} else if (header.sh_flags & SHF_ALLOC) {
			if (table_has(section, &header, "DotNetRuntimeInfo"))
				kind = RUNTIME_CORECLR;
			else if (table_has(section, &header, "mono_jit_init"))
				kind = RUNTIME_MONO;
		}
	}
	elf_end(elf);
	return kind;
}

/* Each is given what follows a mark, with CONTEXT_SIZE readable bytes on both sides. */
typedef bool version_parser(const char *text, struct runtime_identity *identity);

/* "@(#)Version 8.0.1525.16413": the patch number is the third less its last two digits. */
static bool parse_dotnet(const char *text, struct runtime_identity *identity)
{
	char *at;
	unsigned long major = strtoul(text, &at, 10);
	unsigned long minor = *at == '.' ? strtoul(at + 1, &at, 10) : 0;

	if (!major || *at != '.')
		return false;
	if (major == 4 && minor == 700)
		snprintf(identity->version, sizeof(identity->version), "3.1");
	else
		snprintf(identity->version, sizeof(identity->version), "%u.%u.%u", (unsigned)major,
			 (unsigned)minor, (unsigned)strtoul(at + 1, NULL, 10) / 100);
	return true;
}

static void copy_version(struct runtime_identity *identity, const char *text)
{
	snprintf(identity->version, sizeof(identity->version), "%.*s",
		 (int)MIN(strspn(text, "0123456789._"), sizeof(identity->version) - 1), text);
}

/* "... for linux-amd64 JRE (17.0.15+6), built on ..." and ".NET: ilc 10.0.12-servicing" */
static bool parse_plain(const char *text, struct runtime_identity *identity)
{
	copy_version(identity, text);
	return identity->version[0];
}

/* A vendor's own version may come first: "JRE (Zulu 8.90.0.19-CA-linux64) (1.8.0_472-b08)" */
static bool parse_jvm(const char *text, struct runtime_identity *identity)
{
	const char *second = memmem(text, strnlen(text, CONTEXT_SIZE - 16), ") (", 3);

	return parse_plain(text, identity) || (second && parse_plain(second + 3, identity));
}

/* A string by itself, such as "6.8.0.105". Assembly versions end in 0, and OIDs start with 1 or 2.
 */
static bool parse_mono(const char *text, struct runtime_identity *identity)
{
	const char *start = text - strlen("6.");
	unsigned long parts[4] = { 0 };
	char *at = (char *)start - 1;
	size_t count = 0;

	if (*at)
		return false;
	while (count < ARRAY_SIZE(parts) && (!count || *at == '.') && isdigit((unsigned char)at[1]))
		parts[count++] = strtoul(at + 1, &at, 10);
	if (*at || parts[0] < 3 || parts[2] > 9 || !parts[3])
		return false;
	copy_version(identity, start);
	return true;
}

/* Before .NET 10 only the format of the "RTR" header tells, which each release has raised. */
static bool parse_aot_header(const char *text, struct runtime_identity *identity)
{
	static const char rows[] = { 24, 1 }; /* their size and type */
	int format = (uint8_t)text[1];

	if (text[0] || text[2] || memcmp(text + 11, rows, sizeof(rows)) != 0 || format < 8 ||
	    format > 10)
		return false;
	snprintf(identity->version, sizeof(identity->version), "%d.0", format - 1);
	return true;
}

static void search_mark(int fd, const char *mark, version_parser *parse,
			struct runtime_identity *identity)
{
	SCOPED(mem_drop) char *chunk = mem_alloc(CHUNK_SIZE + 1, 1);

	for (uint64_t offset = 0; offset < MAX_SEARCHED;
	     offset += CHUNK_SIZE - 3 * (size_t)CONTEXT_SIZE) {
		ssize_t size = pread(fd, chunk, CHUNK_SIZE, (off_t)offset);

		if (size <= 3 * (ssize_t)CONTEXT_SIZE)
			return;
		const char *end = chunk + size - CONTEXT_SIZE;
		for (const char *at = chunk + CONTEXT_SIZE;
		     (at = memmem(at, (size_t)(end - at), mark, strlen(mark))); at++)
			if (parse(at + strlen(mark), identity))
				return;
	}
}

static void search_version(int fd, struct runtime_identity *identity)
{
	static const struct {
		enum runtime_kind kind;
		const char *mark;
		version_parser *parse;
	} marks[] = {
		{ RUNTIME_CORECLR, "@(#)Version ", parse_dotnet },
		{ RUNTIME_NATIVEAOT, ".NET: ilc ", parse_plain },
		{ RUNTIME_NATIVEAOT, "RTR", parse_aot_header },
		{ RUNTIME_MONO, ".", parse_mono },
		{ RUNTIME_JVM, " JRE (", parse_jvm },
	};

	for (size_t i = 0; i < ARRAY_SIZE(marks) && !identity->version[0]; i++)
		if (marks[i].kind == identity->kind)
			search_mark(fd, marks[i].mark, marks[i].parse, identity);
}

static void find_version(const struct target *target, const struct mapping *library,
			 struct runtime_identity *identity)
{
	static const char shared[] = "/Microsoft.NETCore.App/";
	const char *folder = library ? strstr(library->path, shared) : NULL;

	if (folder)
		copy_version(identity, folder + strlen(shared));
	if (identity->version[0])
		return;
	SCOPED(fd_close)
	int fd = library ? mapping_open(target, library) : target_open_proc(target, "exe");
	search_version(fd, identity);
}

static void guess_from_thread(void *context, const struct target *target, pid_t tid)
{
	static const struct {
		const char *prefix;
		enum runtime_kind kind;
	} names[] = {
		{ ".NET ", RUNTIME_CORECLR },	 { "dotnet\n", RUNTIME_CORECLR },
		{ "VM Thread", RUNTIME_JVM },	 { "java\n", RUNTIME_JVM },
		{ "SGen worker", RUNTIME_MONO },
	};
	SCOPED(buffer_deinit) struct buffer name = { 0 };

	thread_read_file(target, tid, "comm", &name);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (text_starts_with(name.data, names[i].prefix))
			*(enum runtime_kind *)context = names[i].kind;
}

struct runtime_identity runtime_identify(const struct target *target, bool with_version)
{
	static const struct {
		const char *prefix;
		enum runtime_kind kind;
	} libraries[] = {
		{ "libcoreclr.so", RUNTIME_CORECLR },
		{ "libjvm.so", RUNTIME_JVM },
		{ "libmonosgen-2.0.so", RUNTIME_MONO },
		{ "libmonoboehm-2.0.so", RUNTIME_MONO },
	};
	struct runtime_identity identity = { RUNTIME_NONE };
	const struct mapping *library = NULL;
	SCOPED(mappings_deinit) struct mappings mappings;

	if (!mappings_read(&mappings, target)) {
		identity.is_guess = true;
		threads_each(target, guess_from_thread, &identity.kind);
		return identity;
	}
	for (size_t i = 0; i < ARRAY_SIZE(libraries) && !library; i++) {
		library = mappings_find(&mappings, libraries[i].prefix);
		identity.kind = library ? libraries[i].kind : RUNTIME_NONE;
	}
	if (!library && mappings.list.count) {
		SCOPED(fd_close) int program = target_open_proc(target, "exe");

		identity.kind = program < 0 ? RUNTIME_NONE : kind_of_program(program);
	}
	if (with_version && identity.kind != RUNTIME_NONE)
		find_version(target, library, &identity);
	return identity;
}

char *runtime_describe(const struct runtime_identity *runtime)
{
	bool is_aot = runtime->kind == RUNTIME_NATIVEAOT;

	return mem_printf(
		"%s%s%s%s",
		is_aot || runtime->kind == RUNTIME_CORECLR ? ".NET" :
							     runtime_kind_name(runtime->kind),
		*runtime->version ? " " : "", runtime->version, is_aot ? " NativeAOT" : "");
}
