/* A library for host.c. It spends a while in a function whose name is the macro NAME. */
#include <time.h>

void NAME(void);
void work(void);

__attribute__((noinline)) void NAME(void)
{
	for (volatile int i = 0; i < 3000000; i++)
		;
}

void work(void)
{
	for (time_t end = time(NULL) + 3; time(NULL) < end;)
		NAME();
}
