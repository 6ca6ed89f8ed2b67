/* owners.h: tell the application's frames from those of packages, the platform and the runtime. */
#pragma once

#include "base/error.h"
#include "model/pattern.h"
#include "model/profile.h"

/** What --app says. Set ->texts. */
struct application_patterns {
	string_list texts;
	VEC(struct pattern) patterns;
};

MUST_CHECK struct error *application_patterns_compile(struct application_patterns *app);
void application_patterns_deinit(struct application_patterns *app);

/**
 * Fill ->owners of @profile for all its frames. Call it again after adding frames.
 *
 * The application is what @app matches by name or module, if it has patterns. Otherwise the
 * recording's evidence decides, then the command line, then a list of well-known libraries.
 */
void owners_assign(struct profile *profile, const struct application_patterns *app);
