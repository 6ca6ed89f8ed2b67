/* pending.h: the chains of async methods that are suspended in a running CoreCLR. */
#pragma once

#include "runtime/await_reader.h"

await_reader_opener clr_pending_open;
