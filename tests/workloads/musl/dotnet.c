/* The "dotnet" command, which NuGet's packs lack. As Microsoft's does, it leaves all to hostfxr. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	void *library = dlopen("libhostfxr.so", RTLD_LAZY);
	int (*run)(int argc, char **argv) = library ? dlsym(library, "hostfxr_main") : NULL;

	if (!run) {
		fprintf(stderr, "%s\n", dlerror());
		return 1;
	}
	return run(argc, argv);
}
