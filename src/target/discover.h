#pragma once

#include "runtime/discover.h"
