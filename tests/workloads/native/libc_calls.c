/* Spends its time inside the C library, and in what that calls back, on two threads. */
#include <pthread.h>
#include <regex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ALONE __attribute__((noinline))

static volatile long sink;

ALONE static int compare(const void *a, const void *b)
{
	return strcmp(a, b);
}

ALONE static void sort(void)
{
	char words[200][8];

	for (int i = 0; i < 200; i++)
		sprintf(words[i], "%ld", random() % 100000);
	qsort(words, 200, sizeof(*words), compare);
}

ALONE static void format(void)
{
	char text[400];

	for (int i = 0; i < 50; i++) {
		snprintf(text, sizeof(text), "%.30f %s %x %g", 1e10 / (i + 3), "word", i,
			 1e-90 * i);
		sink += (long)strtod(text, NULL);
	}
}

ALONE static void allocate(void)
{
	void *volatile blocks[300];

	for (size_t i = 0; i < 300; i++)
		blocks[i] = calloc(i + 1, 24);
	for (size_t i = 0; i < 300; i++)
		free(blocks[i]);
}

ALONE static void match(void)
{
	regex_t pattern;

	regcomp(&pattern, "(a|b)*c[0-9]{2,5}x", REG_EXTENDED);
	sink += regexec(&pattern, "ababababbbbaac123x", 0, NULL, 0);
	regfree(&pattern);
}

ALONE static void handle(int number)
{
	for (int i = 0; i < 50000; i++)
		sink += number;
}

ALONE static void interrupt(void)
{
	raise(SIGUSR1);
}

ALONE static void *work(void *unused)
{
	while (sink != -1) {
		sort();
		format();
		allocate();
		match();
		interrupt();
	}
	return unused;
}

ALONE static void *rest(void *unused)
{
	sleep(3600);
	return unused;
}

int main(void)
{
	pthread_t thread;

	signal(SIGUSR1, handle);
	pthread_create(&thread, NULL, work, NULL);
	pthread_create(&thread, NULL, rest, NULL);
	puts("ready");
	fflush(stdout);
	work(NULL);
}
