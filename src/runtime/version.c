#include "runtime/version.h"

#include "base/mem.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MAX_SEARCHED (64 * MIB)
#define CHUNK_SIZE (256 * KIB)
#define CONTEXT_SIZE 64 /* around a mark */

/* Each is given what follows a mark, with CONTEXT_SIZE readable bytes on both sides. */
typedef bool version_parser(const char *text, runtime_version version);

/* "@(#)Version 8.0.1525.16413": the patch number is the third less its last two digits. */
static bool parse_dotnet(const char *text, runtime_version version)
{
	char *at;
	unsigned long major = strtoul(text, &at, 10);
	unsigned long minor = *at == '.' ? strtoul(at + 1, &at, 10) : 0;

	if (!major || *at != '.')
		return false;
	if (major == 4 && minor == 700)
		snprintf(version, sizeof(runtime_version), "3.1");
	else
		snprintf(version, sizeof(runtime_version), "%u.%u.%u", (unsigned)major,
			 (unsigned)minor, (unsigned)strtoul(at + 1, NULL, 10) / 100);
	return true;
}

bool version_parse(const char *text, runtime_version version)
{
	return snprintf(version, sizeof(runtime_version), "%.*s",
			(int)MIN(strspn(text, "0123456789._"), sizeof(runtime_version) - 1), text);
}

/* "JRE (17.0.15+6)", or after a vendor's own: "JRE (Zulu 8.90.0.19-CA-linux64) (1.8.0_472-b08)" */
static bool parse_jvm(const char *text, runtime_version version)
{
	const char *second = memmem(text, strnlen(text, CONTEXT_SIZE - 16), ") (", 3);

	return version_parse(text, version) || (second && version_parse(second + 3, version));
}

/* A whole string, as "6.8.0.105". Assembly versions end in 0, and OIDs start with 1 or 2. */
static bool parse_mono(const char *text, runtime_version version)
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
	return version_parse(start, version);
}

/* Before .NET 10 the only clue is the "RTR" header's format, which each release has raised. */
static bool parse_aot_header(const char *text, runtime_version version)
{
	static const char rows[] = { 24, 1 }; /* their size and type */
	int format = (uint8_t)text[1];

	if (text[0] || text[2] || memcmp(text + 11, rows, sizeof(rows)) != 0 || format < 8 ||
	    format > 10)
		return false;
	snprintf(version, sizeof(runtime_version), "%d.0", format - 1);
	return true;
}

static bool search(int fd, const char *mark, version_parser *parse, runtime_version version)
{
	SCOPED(mem_drop) char *chunk = mem_alloc(CHUNK_SIZE + 1, 1);

	for (uint64_t offset = 0; offset < MAX_SEARCHED;
	     offset += CHUNK_SIZE - 3 * (size_t)CONTEXT_SIZE) {
		ssize_t size = pread(fd, chunk, CHUNK_SIZE, (off_t)offset);

		if (size <= 3 * (ssize_t)CONTEXT_SIZE)
			break;
		const char *end = chunk + size - CONTEXT_SIZE;
		for (const char *at = chunk + CONTEXT_SIZE;
		     (at = memmem(at, (size_t)(end - at), mark, strlen(mark))); at++)
			if (parse(at + strlen(mark), version))
				return true;
	}
	return false;
}

bool version_of_coreclr(int fd, runtime_version version)
{
	return search(fd, "@(#)Version ", parse_dotnet, version);
}

bool version_of_aot(int fd, runtime_version version)
{
	return search(fd, ".NET: ilc ", version_parse, version) ||
	       search(fd, "RTR", parse_aot_header, version);
}

bool version_of_mono(int fd, runtime_version version)
{
	return search(fd, ".", parse_mono, version);
}

bool version_of_jvm(int fd, runtime_version version)
{
	return search(fd, " JRE (", parse_jvm, version);
}
