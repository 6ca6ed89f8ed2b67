/* source.h: the former name of stream.h. */
#include "format/stream.h"
