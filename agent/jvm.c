#include "jvm.h"

#include "kernel.h"

#include <pthread.h>

#define JNI_VERSION_1_6 0x00010006
#define JVMTI_VERSION_1_1 0x30010100
#define CAN_RETRANSFORM_CLASSES 37 /* its bit */
#define STACK_SIZE (1UL << 20)
#define MAX_CLASSES 64

/* Places in the tables of functions, as jni.h and jvmti.h have them. */
enum { DETACH_CURRENT_THREAD = 5, GET_ENV, ATTACH_CURRENT_THREAD_AS_DAEMON };
enum {
	IS_MODIFIABLE_CLASS = 44,
	DEALLOCATE = 46,
	GET_CLASS_SIGNATURE = 47,
	GET_LOADED_CLASSES = 77,
	ADD_CAPABILITIES = 141,
	RETRANSFORM_CLASSES = 151,
};

/* All their arguments go in integer registers. */
typedef int (*const *interface)(const void *self, long a, long b, long c);
#define CALL(self, function, a, b, c) (*(self))[function](self, (long)(a), (long)(b), (long)(c))

static const interface *vm, *jvmti;
static struct agent_reply outcome;

void jvm_remember(void *new_vm)
{
	vm = new_vm;
}

static bool is_listed(const char *signature, const char *list)
{
	while (*list) {
		size_t same = 0;

		while (signature[same] && signature[same] == list[same])
			same++;
		if (same && !signature[same] && signature[same - 1] == ';')
			return true;
		while (*list && *list++ != ';')
			;
	}
	return false;
}

static bool is_wanted(void *class, const char *list)
{
	char *signature = NULL;
	uint8_t is_modifiable = false;

	if (CALL(jvmti, GET_CLASS_SIGNATURE, class, &signature, NULL) || !signature)
		return false;
	if (is_listed(signature, list))
		CALL(jvmti, IS_MODIFIABLE_CLASS, class, &is_modifiable, 0);
	CALL(jvmti, DEALLOCATE, signature, 0, 0);
	return is_modifiable;
}

/* Returns a JVMTI error, or 0. */
static int retransform(const char *list)
{
	uint64_t capabilities[2] = { 1ULL << CAN_RETRANSFORM_CLASSES };
	void **classes = NULL;
	int count = 0, wanted = 0;
	int error = CALL(jvmti, ADD_CAPABILITIES, capabilities, 0, 0) ?:
			    CALL(jvmti, GET_LOADED_CLASSES, &count, &classes, 0);

	if (error)
		return error;
	for (int i = 0; i < count && wanted < MAX_CLASSES; i++)
		if (is_wanted(classes[i], list))
			classes[wanted++] = classes[i];
	if (wanted)
		error = CALL(jvmti, RETRANSFORM_CLASSES, wanted, classes, 0);
	CALL(jvmti, DEALLOCATE, classes, 0, 0);
	return error;
}

/* On a thread of its own, since attaching changes a thread's signal mask and its stack's guards. */
static void *as_java_thread(void *list)
{
	struct {
		int version;
		const char *name;
		void *group;
	} thread = { JNI_VERSION_1_6, "sideflame", NULL };
	void *jni;

	if (CALL(vm, ATTACH_CURRENT_THREAD_AS_DAEMON, &jni, &thread, 0))
		return NULL;
	if (jvmti || !CALL(vm, GET_ENV, &jvmti, JVMTI_VERSION_1_1, 0))
		outcome.code = (uint32_t)retransform(list);
	if (jvmti && !outcome.code)
		outcome.problem = AGENT_OK;
	CALL(vm, DETACH_CURRENT_THREAD, 0, 0, 0);
	return NULL;
}

/* The kernel does the store, so a wrong address cannot fault. */
static bool set_flag(uint64_t address, int memory_fd)
{
	static const uint8_t yes = 1;
	uint8_t value = UINT8_MAX;

	KERNEL(pread64, memory_fd, &value, 1, address);
	return value <= yes && KERNEL(pread64, memory_fd, address, 1, &yes) == 1;
}

struct agent_reply jvm_recompile(struct agent_request *request, int memory_fd)
{
	pthread_attr_t attributes;
	pthread_t thread;

	outcome = (struct agent_reply){ AGENT_NO_JVMTI };
	request->classes[sizeof(request->classes) - 1] = '\0';
	if (!vm || !set_flag(request->flag_address, memory_fd))
		return outcome;
	if (!*request->classes)
		return (struct agent_reply){ AGENT_OK };
	/* musl's default is too small for the JVM. */
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	if (!pthread_create(&thread, &attributes, as_java_thread, request->classes))
		pthread_join(thread, NULL);
	pthread_attr_destroy(&attributes);
	return outcome;
}
