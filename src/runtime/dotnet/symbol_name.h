/*
 * symbol_name.h: managed methods as symbols spell them, in a perf map and in a ReadyToRun map.
 *
 *   instance void [Shop] Shop.Cart::Add(class [System.Runtime]System.Uri,uint8)[OptimizedTier1]
 *   System.Void Shop.Cart::Add(System.Uri, System.Byte)
 */
#pragma once

#include "runtime/dotnet/csharp.h"

/** All zeroes is ready for use. The strings last until the next parse. */
struct dotnet_symbol {
	const char *module;
	struct dotnet_method_name method;
	struct buffer plain, parts;
};

void dotnet_symbol_deinit(struct dotnet_symbol *symbol);

/**
 * If @text, a symbol in the file called @file, is a managed method, split it up and return true.
 * Unless @raw, the parts are respelled as the runtime's events have them, for csharp.h.
 */
bool dotnet_symbol_parse(struct dotnet_symbol *symbol, const char *text, const char *file,
			 bool raw);
