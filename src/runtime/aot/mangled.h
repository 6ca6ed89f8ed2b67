/*
 * mangled.h: a NativeAOT method, guessed from its symbol.
 *
 *   Shop_Shop_Cart__AddAsync_d__3__MoveNext     Shop  Shop.Cart+<AddAsync>d__3  MoveNext
 *
 * A symbol has no parameters, and has an underscore for every character but letters and digits. So
 * an underscore in the name of a type comes out as a dot.
 */
#pragma once

#include "runtime/aot/metadata.h"

/** Replace @spelling; fails if @symbol is no method's. @program is the file's own name. */
bool aot_unmangle(const char *symbol, const char *program, struct aot_spelling *spelling);
