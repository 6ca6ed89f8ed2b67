/* runtime_kind.h: tell which managed runtime a process holds, without asking it. */
#pragma once

#include "target/target.h"

enum runtime_kind { RUNTIME_NONE, RUNTIME_CORECLR, RUNTIME_NATIVEAOT, RUNTIME_MONO, RUNTIME_JVM };

struct runtime_identity {
	enum runtime_kind kind;
	char version[48]; /* "" if unknown */
	bool is_guess; /* we may not see its mappings, and went by its threads' names */
};

/** Finding the version means searching the runtime's binary, so it is optional. */
struct runtime_identity runtime_identify(const struct target *target, bool with_version);

/** Whether it reads settings that start with DOTNET_, which then win over those with COMPlus_. */
bool runtime_knows_dotnet_prefix(const struct runtime_identity *runtime);

/** "CoreCLR", "NativeAOT", "Mono", "JVM" or "native". */
const char *runtime_kind_name(enum runtime_kind kind);

/** ".NET 8.0.1", ".NET 10.0.0 NativeAOT", "JVM 17.0.2". The caller frees it. */
char *runtime_describe(const struct runtime_identity *runtime);
