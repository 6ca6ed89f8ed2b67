/*
 * csharp.h: the runtime's method names as C# reads.
 *
 *   Shop.Cart+<AddAsync>d__3          MoveNext       Shop.Cart.AddAsync
 *   Shop.Cart+<>c                     <Total>b__7_1  Shop.Cart.Total.lambda#1
 *   Shop.Cache`2[System.Int32,__Canon]  .ctor        Shop.Cache<int, T2>.Cache
 *
 * Any text is accepted; what is not understood is copied.
 */
#pragma once

#include "base/slice.h"

/** Longer names end in "...". */
#define CSHARP_MAX_NAME 4096

/** A dynamic method's signature has this and an address in place of a type's name. */
#define CSHARP_TYPE_ADDRESS "pMT: "

/** A method as the runtime's events spell it. */
struct dotnet_method_name {
	const char *type, *name, *signature;
};

/** Append the name of an object's @type, with its namespace. */
void csharp_type(struct buffer *out, const char *type);

/** The part of a field's @name that the source has: "Total" of "<Total>k__BackingField". */
struct slice csharp_field(struct slice name);

/** Append the type and method, without parameters. */
void csharp_stem(struct buffer *out, const struct dotnet_method_name *method);

/** Append what follows the stem: "<T>(int, List<T>)". */
void csharp_parameters(struct buffer *out, const struct dotnet_method_name *method);

/**
 * If @method is the MoveNext of an async method or an iterator, append the runtime's name for the
 * method that the source declares, and return true. The two have the same stem.
 */
bool csharp_state_machine_origin(struct buffer *out, const struct dotnet_method_name *method);

/** Whether @method is the library's code between an async method and its state machine. */
bool csharp_starts_state_machine(const struct dotnet_method_name *method);

/** How a signature spells a built-in @type: "int32" for System.Int32. NULL for other types. */
const char *csharp_il_keyword(struct slice type);
