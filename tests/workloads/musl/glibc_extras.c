/* What Debian's libstdc++, libgcc and zlib, and NativeAOT, take from glibc and musl lacks. */
#include <link.h>
#include <locale.h>
#include <stdlib.h>
#include <time.h>

#ifndef __GLIBC__
char __libc_single_threaded;

/* libgcc has these only in old versions, which musl does not look at. */
unsigned __cpu_model[4];

void __cpu_indicator_init(void)
{
}

struct found_object {
	unsigned long long flags;
	void *start, *end, *link_map, *eh_frame;
};

static int find_eh_frame(struct dl_phdr_info *info, size_t size, void *context)
{
	struct found_object *found = context;
	char *address = found->start;
	int holds = 0;

	(void)size;
	for (const ElfW(Phdr) *p = info->dlpi_phdr; p < info->dlpi_phdr + info->dlpi_phnum; p++) {
		char *start = (char *)(info->dlpi_addr + p->p_vaddr);

		holds |= p->p_type == PT_LOAD && address >= start && address < start + p->p_memsz;
		if (p->p_type == PT_GNU_EH_FRAME)
			found->eh_frame = start;
	}
	return holds;
}

int _dl_find_object(void *address, struct found_object *found)
{
	*found = (struct found_object){ .start = address };
	return dl_iterate_phdr(find_eh_frame, found) ? 0 : -1;
}

/* Destructors of thread-local objects are not run, which no workload lives long enough to miss. */
int __cxa_thread_atexit_impl(void)
{
	return 0;
}

size_t __strftime_l(char *text, size_t size, const char *form, const struct tm *time, locale_t in)
{
	return strftime_l(text, size, form, time, in);
}

/* zlib names these for its gz files, which .NET does not use. */
void __snprintf_chk(void)
{
	abort();
}

void __vsnprintf_chk(void)
{
	abort();
}

unsigned arc4random(void)
{
	return (unsigned)random();
}

void *__sched_cpualloc(size_t count)
{
	return calloc(1, count / 8 + sizeof(long));
}

void __sched_cpufree(void *set)
{
	free(set);
}
#endif
