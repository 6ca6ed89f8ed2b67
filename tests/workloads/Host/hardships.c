/*
 * Preloaded into a runtime. FILTER="ACTION NUMBER" puts it under a seccomp filter for one system
 * call. STACK="SIZE ROOM" starts a thread that computes with ROOM bytes of its stack left.
 */
#include <alloca.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

static size_t size, room;

__attribute__((noinline)) static void count(volatile char *counter)
{
	*counter = 1;
}

static void *compute(void *unused)
{
	pthread_attr_t attributes;
	void *end;

	pthread_setname_np(pthread_self(), "cramped");
	pthread_getattr_np(pthread_self(), &attributes);
	pthread_attr_getstack(&attributes, &end, &size);
	for (char *last = alloca((size_t)((char *)&end - (char *)end) - room);;)
		count(last);
	return unused;
}

__attribute__((constructor)) static void begin(void)
{
	unsigned action, number;

	// NOLINTNEXTLINE(cert-err34-c)
	if (sscanf(getenv("FILTER") ?: "", "%x %u", &action, &number) == 2) {
		struct sock_filter rules[] = { BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
					       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
					       BPF_STMT(BPF_RET | BPF_K, action),
					       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW) };

		if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
		    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, rules }))
			abort();
	}
	// NOLINTNEXTLINE(cert-err34-c)
	if (sscanf(getenv("STACK") ?: "", "%zu %zu", &size, &room) == 2) {
		pthread_attr_t attributes;
		pthread_t thread;

		pthread_attr_init(&attributes);
		pthread_attr_setstacksize(&attributes, size);
		pthread_create(&thread, &attributes, compute, NULL);
	}
}
