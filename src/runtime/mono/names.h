/*
 * names.h: Mono's spelling of a method as CoreCLR's, so that both read the same in the end.
 *
 *   Shop.Cache`1/<Load>c__async0<int>:MoveNext ()   Shop.Cache`1+<Load>d__0[System.Int32]
 *   (wrapper alloc) object:AllocSmall (intptr)      System.Object, AllocSmall, (System.IntPtr)
 *
 * Any text is accepted.
 */
#pragma once

#include "runtime/dotnet/csharp.h"

/** All zeroes is ready for use. The strings last until the next parse. */
struct mono_name {
	struct dotnet_method_name method;
	const char *wrapper; /* the kind of code that Mono made around the method; or "" */
	struct buffer parts;
};

void mono_name_deinit(struct mono_name *name);

/** @text is what mono_method_full_name() gives. */
void mono_name_parse(struct mono_name *name, const char *text);
