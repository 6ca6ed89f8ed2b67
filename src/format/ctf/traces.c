#include "format/ctf/traces.h"

#include "base/fd.h"
#include "base/text.h"
#include "format/ctf/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#define METADATA "metadata"
#define PACKET_MAGIC "\xc1\x1f\xfc\xc1"
#define CHUNK_SIZE (64 * KIB)
#define MAX_FILES 100000

void ctf_traces_deinit(struct ctf_traces *traces)
{
	text_list_deinit(&traces->folders);
	scratch_close(&traces->scratch);
	strtab_deinit(&traces->unpacked);
	free(traces->damage);
}

bool ctf_is_metadata(const char *name, struct bytes head)
{
	return !strcmp(text_basename(name), METADATA) &&
	       (BYTES_START_WITH(head, "\x57\x1d\xd1\x75") ||
		BYTES_START_WITH(head, "\x75\xd1\x1d\x57") || BYTES_START_WITH(head, "/* CTF"));
}

bool ctf_is_stream(struct bytes head)
{
	return BYTES_START_WITH(head, PACKET_MAGIC) || BYTES_START_WITH(head, "\xc1\xfc\x1f\xc1");
}

/* A path in the scratch folder that ends as @like does, and is safe whatever that is. */
static char *scratch_name(const struct ctf_traces *traces, const char *prefix, size_t number,
			  const char *like)
{
	const char *kind = text_ends_with(like, "32-bit") ? "32-bit" :
			   text_ends_with(like, "kernel") ? "kernel" :
							    "trace";

	return mem_printf("%s/%s%zu-%s", traces->scratch.path, prefix, number, kind);
}

static struct error *copy_out(struct stream *from, uint64_t size, const char *path)
{
	SCOPED(fd_close) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	bool is_good = fd >= 0;

	for (struct bytes data; is_good && size && (data = stream_peek(from, CHUNK_SIZE)).size;) {
		data.size = MIN(data.size, size);
		is_good = fd_write_all(fd, data.data, data.size);
		stream_consume(from, data.size);
		size -= data.size;
	}
	return is_good ? NULL : error_os(errno, "cannot write %s (TMPDIR chooses where)", path);
}

struct error *ctf_traces_unpack(struct ctf_traces *traces, const char *name, struct stream *member)
{
	const char *base = text_basename(name);
	uint32_t id = strtab_intern(&traces->unpacked, name, (size_t)(base - name) - (base > name));

	if (++traces->files > MAX_FILES)
		return error_create(ERROR_BAD_INPUT,
				    "it has more than the limit of 100,000 streams");
	TRY(scratch_open(&traces->scratch));
	SCOPED(mem_drop)
	char *folder = scratch_name(traces, "", id, strtab_get(&traces->unpacked, id));
	bool is_metadata = !strcmp(base, METADATA);
	SCOPED(mem_drop)
	char *path = is_metadata ? mem_printf("%s/" METADATA, folder) :
				   mem_printf("%s/stream%06u", folder, traces->files);

	mkdir(folder, 0700);
	if (is_metadata && access(path, F_OK))
		VEC_PUSH(&traces->folders, MOVE(folder));
	return copy_out(member, UINT64_MAX, path);
}

/*
 * How much of a stream is whole packets. Only the metadata says where a packet has its size; this
 * tries the two places where LTTng has had it, and takes any other stream to be whole.
 */
static uint64_t whole_size(int fd, uint64_t file_size)
{
	static const size_t places[] = { 7, 6 };

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		for (uint64_t at = 0, words[8];;) {
			if (at == file_size)
				return at;
			if (pread(fd, words, sizeof(words), (off_t)at) != sizeof(words)) {
				if (at)
					return at;
				break;
			}
			uint64_t bits = words[places[i]], content_bits = words[places[i] - 1];

			if (memcmp(words, PACKET_MAGIC, 4) != 0 || bits % 8 ||
			    bits / 8 < sizeof(words) || content_bits > bits ||
			    bits / 8 > UINT32_MAX)
				break;
			if (bits / 8 > file_size - at)
				return at;
			at += bits / 8;
		}
	}
	return file_size;
}

/* Returns whether the file @name in @folder is a stream that was cut short, and where. */
static bool is_cut(DIR *folder, const char *name, uint64_t *whole_out)
{
	SCOPED(fd_close) int fd = fd_open_regular(openat(dirfd(folder), name, O_PATH | O_CLOEXEC));
	struct stat status;

	if (fd < 0 || *name == '.' || fstat(fd, &status))
		return false;
	*whole_out = whole_size(fd, (uint64_t)status.st_size);
	return *whole_out < (uint64_t)status.st_size;
}

static struct error *fill_mended(DIR *folder, const char *from, const char *to)
{
	rewinddir(folder);
	for (const struct dirent *entry; (entry = readdir(folder));) {
		SCOPED(mem_drop) char *original = mem_printf("%s/%s", from, entry->d_name);
		SCOPED(mem_drop) char *copy = mem_printf("%s/%s", to, entry->d_name);
		SCOPED(stream_drop) struct stream *stream = NULL;
		uint64_t whole;

		if (is_cut(folder, entry->d_name, &whole)) {
			TRY(stream_open_file(original, &stream));
			TRY(copy_out(stream, whole, copy));
		} else if (*entry->d_name != '.' && strcmp(entry->d_name, "index") != 0 &&
			   symlink(original, copy)) {
			return error_os(errno, "cannot write %s", copy);
		}
	}
	return NULL;
}

/* In another tracer's packets, anything could look like a size. */
static bool has_lttng_packets(DIR *folder)
{
	SCOPED(fd_close)
	int fd = fd_open_regular(openat(dirfd(folder), METADATA, O_PATH | O_CLOEXEC));
	static const char lttng[] = "tracer_name = \"lttng", ours[] = "tracer_name = \"sideflame";
	char text[8 * KIB];
	ssize_t size = fd < 0 ? 0 : fd_read(fd, text, sizeof(text));

	return size > 0 && (memmem(text, (size_t)size, lttng, strlen(lttng)) ||
			    memmem(text, (size_t)size, ours, strlen(ours)));
}

/* libbabeltrace2 refuses a whole trace for one cut stream, so show it a folder without the cut. */
static struct error *mend(struct ctf_traces *traces, size_t index)
{
	char **path = &traces->folders.items[index];
	SCOPED(mem_drop) char *absolute = realpath(*path, NULL);
	SCOPED(fd_close_folder) DIR *folder = absolute ? fd_open_folder(AT_FDCWD, absolute) : NULL;
	const struct dirent *entry;
	uint64_t whole;

	if (!folder)
		return error_os(errno, "cannot open %s", *path);
	mem_replace(path, mem_strdup(absolute));
	if (!has_lttng_packets(folder))
		return NULL;
	while ((entry = readdir(folder)) && !is_cut(folder, entry->d_name, &whole))
		continue;
	if (!entry)
		return NULL;
	if (!traces->damage)
		traces->damage = mem_printf("offset %" PRIu64 " of %s: a packet is cut short",
					    whole, entry->d_name);
	TRY(scratch_open(&traces->scratch));
	mem_replace(path, scratch_name(traces, "mended", index, absolute));
	mkdir(*path, 0700);
	return fill_mended(folder, absolute, *path);
}

struct error *ctf_traces_read(struct ctf_traces *traces, struct profile *profile)
{
	for (size_t i = 0; i < traces->folders.count && ctf_is_readable; i++)
		TRY(mend(traces, i));
	if (traces->damage) {
		trace_info_set(&profile->info.damage, traces->damage);
		profile->info.is_read_past_damage = true;
	}
	struct error *err = ctf_read(traces->folders.items, traces->folders.count, profile);

	return traces->damage ? error_wrap(err, "%s", traces->damage) : err;
}
