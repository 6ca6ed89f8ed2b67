#include "cli/message.h"
#include "cli/verbs.h"
#include "source/eventpipe/providers.h"

#include <inttypes.h>

static struct error *run(const struct verb *verb, char **argv, int *status_out)
{
	SCOPED(args_deinit) struct args args = { 0 };
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	(void)status_out;
	TRY(args_parse(&args, verb, (struct option[]){ { 0 } }, argv));
	TRY(args_expect(&args, 0, 0, NULL));
	for (size_t i = 0; i < provider_profile_count; i++) {
		SCOPED(providers_deinit) struct providers providers = { 0 };

		TRY(providers_add(&providers, provider_profiles[i].providers));
		buffer_printf(&text, "%-28s%s\n", provider_profiles[i].name,
			      provider_profiles[i].description);
		VEC_EACH (provider, &providers.list)
			buffer_printf(&text, "%30s%s:0x%" PRIX64 ":%u%s\n", "", provider->name,
				      provider->keywords, provider->level,
				      provider->arguments ? ":..." : "");
	}
	return message_print_data(&text);
}

const struct verb list_profiles_verb = {
	.name = "list-profiles",
	.summary = "List the sets of providers that 'collect --profile' takes",
	.usage = "",
	.run = run,
};
