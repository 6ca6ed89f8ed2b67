/* The native half of Jni in Stacks.java. It is built with nothing that tells how to unwind it. */
static __attribute__((noinline)) long inner(long x)
{
	for (int i = 0; i < 100000; i++)
		x = x * x + i;
	return x;
}

long Java_Jni_spin(void *env, void *class, long x);

long Java_Jni_spin(void *env, void *class, long x)
{
	volatile long locals[40] = { x, env == class };

	return inner(locals[0]) + locals[1];
}
