/*
 * provider.c: the probes that LTTng's headers generate. They need two functions of its library,
 * which are supplied here and passed on, so that the module also loads where the library is
 * missing.
 */
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#define LTTNG_UST_TRACEPOINT_HIDDEN_DEFINITION
#define LTTNG_UST_TRACEPOINT_PROVIDER_HIDDEN_DEFINITION
#include "provider.h"

#include <dlfcn.h>

#define HIDDEN __attribute__((visibility("hidden")))

static __typeof__(lttng_ust_probe_unregister) *unregister;
static void (*init_thread)(void);

/* The generated constructor calls this, and aborts the process if it gets NULL. */
HIDDEN struct lttng_ust_registered_probe *lttng_ust_probe_register(
	const struct lttng_ust_probe_desc *desc)
{
	void *library = dlopen("liblttng-ust.so.1", RTLD_NOW | RTLD_NODELETE);
	__typeof__(lttng_ust_probe_register) *call =
		library ? dlsym(library, "lttng_ust_probe_register") : NULL;
	struct lttng_ust_registered_probe *probe = call ? call(desc) : NULL;

	if (!probe)
		return (void *)&unregister;
	unregister = dlsym(library, "lttng_ust_probe_unregister");
	init_thread = dlsym(library, "lttng_ust_init_thread");
	return probe;
}

HIDDEN void lttng_ust_probe_unregister(struct lttng_ust_registered_probe *reg_probe)
{
	if (unregister)
		unregister(reg_probe);
}

bool provider_is_loaded(void)
{
	return unregister;
}

void provider_prepare_thread(void)
{
	if (init_thread)
		init_thread();
}
