#include "base/library.h"

#include "version.h"

#include <dlfcn.h>
#include <string.h>

struct error *library_absent(const char *name)
{
	return error_create(ERROR_UNSUPPORTED,
			    strcmp(SIDEFLAME_LINKING, "static") ?
				    "this sideflame was built without %s" :
				    "the static build cannot load %s; the ordinary build can",
			    name);
}

#if SIDEFLAME_PUSHES || SIDEFLAME_SERVES
struct error *library_load(const char *const *files, const struct library_function *functions,
			   size_t count)
{
	void *library = NULL;

	for (const char *const *file = files; *file && !library; file++)
		library = dlopen(*file, RTLD_LAZY);
	if (!library)
		return error_create(ERROR_UNSUPPORTED, "%s is not installed (%s)", *files,
				    dlerror());
	for (size_t i = 0; i < count; i++) {
		void *address = dlsym(library, functions[i].name);

		if (!address)
			return error_create(ERROR_UNSUPPORTED, "%s is too old: it lacks %s", *files,
					    functions[i].name);
		memcpy(functions[i].pointer, &address, sizeof(address));
	}
	return NULL;
}
#endif
