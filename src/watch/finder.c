#include "watch/finder.h"

#include "base/fd.h"
#include "base/units.h"
#include "base/wait.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#define STAT_FLAGS 9
#define STAT_THREADS 20
#define STAT_START_TIME 22
#define STAT_START_STACK 28
#define KERNEL_THREAD 0x00200000

/* Attaching costs both sides more than a process that is gone by then could show. */
#define MIN_AGE_NS NS_PER_S

/* A script may run its application at any time, but the longer it has not, the less likely. */
#define AGE_PER_LOOK 4
#define MAX_LOOK_NS (10 * NS_PER_S)
#define MAX_PAUSE_NS (300 * NS_PER_S)

void finder_deinit(struct finder *finder)
{
	free(finder->sightings.items);
}

static struct sighting *find(const sighting_list *list, pid_t pid)
{
	size_t end = VEC_COUNT_UP_TO(list, pid, pid);

	return end && list->items[end - 1].pid == pid ? &list->items[end - 1] : NULL;
}

/* The kernel lists processes in order of pid. */
struct error *finder_scan(struct finder *finder)
{
	SCOPED(fd_close_folder) DIR *proc = fd_open_folder(AT_FDCWD, "/proc");
	sighting_list list = { 0 };
	uint64_t pid;

	if (!proc)
		return error_os(errno, "cannot list processes in /proc");
	for (const struct dirent *entry; (entry = readdir(proc));) {
		if (!units_parse_number(entry->d_name, 1, INT32_MAX, &pid))
			continue;
		const struct sighting *known = find(&finder->sightings, (pid_t)pid);

		VEC_PUSH(&list, known ? *known : (struct sighting){ (pid_t)pid });
	}
	finder_deinit(finder);
	*finder = (struct finder){ list };
	return list.count ? NULL : error_os(ENOENT, "cannot list processes in /proc");
}

static uint64_t number_in(const char *stat, int field)
{
	return strtoull(stat_field(stat, field), NULL, 10);
}

/* Every managed runtime starts threads of its own. */
static bool is_promising(struct sighting *sighting, uint64_t now_ns)
{
	SCOPED(mem_drop) char *path = mem_printf("/proc/%d/stat", sighting->pid);
	SCOPED(buffer_deinit) struct buffer stat = { 0 };

	if (!fd_read_file(AT_FDCWD, path, &stat))
		return false;
	struct target target = { .start_ticks = number_in(stat.data, STAT_START_TIME) };
	uint64_t age_ns = target_age_ns(&target);
	/* The name tells of an exec where the kernel hides the stack's address from us. */
	uint64_t program = XXH3_64bits_withSeed(
		stat.data, strcspn(stat.data, ")"),
		target.start_ticks ^ number_in(stat.data, STAT_START_STACK) << 16);

	if (program != sighting->program)
		*sighting = (struct sighting){ sighting->pid, program };
	sighting->look_ns = now_ns + (number_in(stat.data, STAT_FLAGS) & KERNEL_THREAD ?
					      MAX_PAUSE_NS :
					      MIN(age_ns / AGE_PER_LOOK, MAX_LOOK_NS));
	return number_in(stat.data, STAT_THREADS) > 1 && age_ns >= MIN_AGE_NS &&
	       now_ns >= sighting->offer_ns;
}

static void postpone(struct sighting *sighting, uint64_t pause_ns)
{
	sighting->pause_ns = pause_ns ? MIN(MAX(pause_ns, 2 * sighting->pause_ns), MAX_PAUSE_NS) :
					0;
	sighting->offer_ns = wait_now_ns() + sighting->pause_ns;
	sighting->look_ns = MIN(sighting->look_ns, sighting->offer_ns);
	sighting->is_taken = false;
}

pid_t finder_take(struct finder *finder, const struct choice *choice, uint64_t now_ns)
{
	while (finder->next < finder->sightings.count) {
		struct sighting *sighting = &finder->sightings.items[finder->next++];

		if (sighting->is_taken || now_ns < sighting->look_ns ||
		    !is_promising(sighting, now_ns))
			continue;
		sighting->is_taken = choice_admits(choice, &(struct suspect){ sighting->pid });
		if (sighting->is_taken)
			return sighting->pid;
		postpone(sighting, NS_PER_S);
	}
	return 0;
}

void finder_return(struct finder *finder, pid_t pid, uint64_t pause_ns)
{
	struct sighting *sighting = find(&finder->sightings, pid);

	if (sighting)
		postpone(sighting, pause_ns);
}
