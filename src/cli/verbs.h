/* verbs.h: the program's verbs, one file each. */
#pragma once

#include "cli/args.h"

extern const struct verb profile_verb, top_verb, stacks_verb, heap_verb, stats_verb, collect_verb,
	ps_verb, doctor_verb, convert_verb, report_verb, info_verb, diff_verb, events_verb,
	watch_verb, list_profiles_verb, mono_module_verb;
