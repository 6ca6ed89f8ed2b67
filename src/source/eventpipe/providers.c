#include "source/eventpipe/providers.h"

#include "base/text.h"
#include "base/units.h"
#include "runtime/dotnet/events.h"

#include <ctype.h>
#include <errno.h>

#define SAMPLER DOTNET_SAMPLER_PROVIDER ":0xF00000000000:4"

#define COMMAND_PROPERTIES \
	"Command.Connection.ServerVersion;Command.CommandTimeout;Command.CommandType;" \
	"Command.Connection.ConnectionString;Command.Connection.Database;" \
	"Command.Connection.DataSource;Command.Connection.PacketSize"
#define SQL_CLIENT "SqlClientDiagnosticListener/System.Data.SqlClient.WriteCommand"
#define ENTITY_FRAMEWORK \
	"Microsoft.EntityFrameworkCore/Microsoft.EntityFrameworkCore.Database.Command.Command"

const struct provider_profile provider_profiles[] = {
	{ "dotnet-common", "GC, loader, JIT, exception and thread events, at little cost",
	  DOTNET_RUNTIME_PROVIDER ":0x100003801D:4", RUNDOWN_DEFAULT },
	{ "dotnet-sampled-thread-time", "The stacks of all managed threads, running or waiting",
	  SAMPLER, RUNDOWN_DEFAULT },
	{ "cpu-sampling",
	  "The default of older dotnet-trace: stacks and the runtime's usual events",
	  SAMPLER "," DOTNET_RUNTIME_PROVIDER ":0x14C14FCCBD:4", RUNDOWN_DEFAULT },
	{ "gc-verbose", "Collections, sampled allocations, GC handles and exceptions",
	  DOTNET_RUNTIME_PROVIDER ":0x8003:5", RUNDOWN_DEFAULT },
	{ "gc-collect", "Collections alone, at almost no cost",
	  DOTNET_RUNTIME_PROVIDER ":0x1:4," DOTNET_RUNTIME_PROVIDER "Private:0x1:4", KEYWORD_GC },
	{ "requests",
	  "Routes, outgoing calls and stacks, without query strings or literals; on a JVM too",
	  SAMPLER, RUNDOWN_DEFAULT, true },
	{ "database", "Commands of ADO.NET and Entity Framework",
	  "System.Threading.Tasks.TplEventSource:0x80:4,"
	  "Microsoft-Diagnostics-DiagnosticSource:0x3:5:FilterAndPayloadSpecs=\"" SQL_CLIENT
	  "Before@Activity1Start:-Command;Command.CommandText;ConnectionId;Operation;" COMMAND_PROPERTIES
	  "\r\n" SQL_CLIENT "After@Activity1Stop:\r\n" ENTITY_FRAMEWORK
	  "Executing@Activity2Start:-Command.CommandText;Command;ConnectionId;IsAsync;"
	  "Command.Connection.ClientConnectionId;" COMMAND_PROPERTIES "\r\n" ENTITY_FRAMEWORK
	  "Executed@Activity2Stop:\"",
	  RUNDOWN_DEFAULT },
};

const size_t provider_profile_count = ARRAY_SIZE(provider_profiles);

/* The bit of each word of --clrevents. */
static const struct {
	const char *name;
	int bit;
} clr_keywords[] = {
	{ "gc", 0 },
	{ "gchandle", 1 },
	{ "fusion", 2 },
	{ "assemblyloader", 2 },
	{ "loader", 3 },
	{ "jit", 4 },
	{ "ngen", 5 },
	{ "startenumeration", 6 },
	{ "endenumeration", 7 },
	{ "security", 10 },
	{ "appdomainresourcemanagement", 11 },
	{ "jittracing", 12 },
	{ "interop", 13 },
	{ "contention", 14 },
	{ "exception", 15 },
	{ "threading", 16 },
	{ "jittedmethodiltonativemap", 17 },
	{ "overrideandsuppressngenevents", 18 },
	{ "type", 19 },
	{ "gcheapdump", 20 },
	{ "gcsampledobjectallocationhigh", 21 },
	{ "gcheapsurvivalandmovement", 22 },
	{ "gcheapcollect", 23 },
	{ "managedheapcollect", 23 },
	{ "managedheadcollect", 23 },
	{ "gcheapandtypenames", 24 },
	{ "gcsampledobjectallocationlow", 25 },
	{ "perftrack", 29 },
	{ "stack", 30 },
	{ "threadtransfer", 31 },
	{ "debugger", 32 },
	{ "monitoring", 33 },
	{ "codesymbols", 34 },
	{ "eventsource", 35 },
	{ "compilation", 36 },
	{ "compilationdiagnostic", 37 },
	{ "methoddiagnostic", 38 },
	{ "typediagnostic", 39 },
	{ "jitinstrumentationdata", 40 },
	{ "profiler", 41 },
	{ "waithandle", 42 },
	{ "allocationsampling", 43 },
};

void providers_deinit(struct providers *providers)
{
	VEC_EACH (provider, &providers->list) {
		free(provider->name);
		free(provider->arguments);
		free(provider->only_ids.items);
	}
	free(providers->list.items);
}

struct provider *providers_find(const struct providers *providers, const char *name)
{
	VEC_EACH (provider, &providers->list)
		if (!strcasecmp(provider->name, name))
			return provider;
	return NULL;
}

void providers_push(struct providers *providers, const char *name, uint64_t keywords,
		    uint32_t level)
{
	VEC_PUSH(&providers->list, (struct provider){ mem_strdup(name), keywords, level, NULL });
}

static struct error *parse_level(const char *text, uint32_t *level_out)
{
	static const char *const names[] = { "logalways", "critical",	   "error",
					     "warning",	  "informational", "verbose" };
	uint64_t level = LEVEL_INFORMATIONAL;
	bool is_known = !text || !*text || units_parse_number(text, 0, INT32_MAX, &level);

	for (size_t i = 0; !is_known && i < ARRAY_SIZE(names); i++) {
		is_known = !strcasecmp(text, names[i]);
		level = i;
	}
	if (!is_known)
		return error_create(
			ERROR_USAGE,
			"unknown event level '%s'; use 0 to 5, or logalways, critical, error, "
			"warning, informational or verbose",
			text);
	*level_out = (uint32_t)MIN(level, LEVEL_VERBOSE);
	return NULL;
}

/*
 * Given no keywords, dotnet-trace 10 asks for none, and an EventSource then sends nothing at all.
 * Earlier versions ask for all, as we do; but not of the runtime, where that forces heap dumps.
 */
static struct error *parse_keywords(const char *name, const char *text, uint64_t *keywords_out)
{
	char *end;

	if (!text || !*text) {
		bool is_runtime = !strncasecmp(name, DOTNET_RUNTIME_PROVIDER,
					       strlen(DOTNET_RUNTIME_PROVIDER));

		*keywords_out = is_runtime ? 0 : UINT64_MAX;
		return NULL;
	}
	errno = 0;
	*keywords_out = strtoull(text, &end, 16);
	if (*end || errno || !isxdigit((unsigned char)*text))
		return error_create(ERROR_USAGE,
				    "a provider's keywords are a hexadecimal number, not '%s'",
				    text);
	return NULL;
}

/* Scripts write \" for a quote and \n between two filters. The runtime does the rest. */
static char *unescape(const char *text)
{
	static const char letters[] = "nrt", controls[] = "\n\r\t";
	struct buffer out = { 0 };

	for (; *text; text++) {
		bool is_escaped = *text == '\\' && text[1];

		text += is_escaped;
		const char *letter = is_escaped ? strchr(letters, *text) : NULL;
		buffer_add(&out, letter ? &controls[letter - letters] : text, 1);
	}
	return buffer_take(&out);
}

/* strsep() at a comma that is not between quotes. */
static char *next_item(char **rest)
{
	char *item = *rest, *at = item;

	if (!item)
		return NULL;
	for (bool is_quoted = false; *at && (is_quoted || *at != ','); at++)
		is_quoted ^= *at == '"';
	*rest = *at ? at + 1 : NULL;
	*at = '\0';
	return text_trim(item);
}

static struct error *add_one(struct providers *providers, char *text)
{
	const char *name = strsep(&text, ":");
	uint64_t keywords;
	uint32_t level = 0;

	if (!*name)
		return error_create(ERROR_USAGE, "a provider has no name");
	TRY(parse_keywords(name, strsep(&text, ":"), &keywords));
	TRY(parse_level(strsep(&text, ":"), &level));

	struct provider *provider = providers_find(providers, name);
	if (provider) {
		provider->keywords |= keywords;
		provider->level = provider->level && level ? MAX(provider->level, level) : 0;
	} else {
		providers_push(providers, name, keywords, level);
		provider = providers_find(providers, name);
	}
	if (!text || !*text)
		return NULL;
	SCOPED(mem_drop) char *arguments = unescape(text);
	if (provider->arguments && strcmp(provider->arguments, arguments) != 0)
		return error_create(ERROR_USAGE, "provider %s is given arguments twice", name);
	mem_replace(&provider->arguments, MOVE(arguments));
	return NULL;
}

struct error *providers_add(struct providers *providers, const char *text)
{
	SCOPED(mem_drop) char *copy = mem_strdup(text);

	for (char *rest = copy, *item; (item = next_item(&rest));)
		if (*item)
			TRY(add_one(providers, item));
	return NULL;
}

static const struct provider_profile *find_profile(const char *name)
{
	for (size_t i = 0; i < provider_profile_count; i++)
		if (!strcasecmp(name, provider_profiles[i].name))
			return &provider_profiles[i];
	return NULL;
}

struct error *providers_add_profiles(struct providers *providers, const char *text)
{
	SCOPED(mem_drop) char *copy = mem_strdup(text);
	SCOPED(providers_deinit) struct providers all = { 0 };

	for (char *rest = copy, *name; (name = next_item(&rest));) {
		const struct provider_profile *profile = find_profile(name);

		if (!profile && *name)
			return error_create(
				ERROR_USAGE,
				"unknown profile '%s'; 'sideflame list-profiles' lists them", name);
		if (!profile)
			continue;
		/* Profiles add up among themselves; what --providers said stands as it is. */
		TRY(providers_add(&all, profile->providers));
		providers->rundown_keywords |= profile->rundown_keywords;
		providers->wants_requests |= profile->wants_requests;
	}
	VEC_EACH (provider, &all.list) {
		if (providers_find(providers, provider->name))
			continue;
		VEC_PUSH(&providers->list, *provider);
		*provider = (struct provider){ 0 };
	}
	return NULL;
}

struct error *providers_add_clr_events(struct providers *providers, const char *events,
				       const char *level_text)
{
	SCOPED(mem_drop) char *copy = mem_strdup(events);
	uint64_t keywords = 0;
	uint32_t level = 0;

	TRY(parse_level(level_text, &level));
	for (char *rest = copy, *name; (name = strsep(&rest, "+"));) {
		size_t i = 0;

		while (i < ARRAY_SIZE(clr_keywords) && strcasecmp(name, clr_keywords[i].name) != 0)
			i++;
		if (i == ARRAY_SIZE(clr_keywords))
			return error_create(
				ERROR_USAGE,
				"'%s' is not a keyword of --clrevents, as gc, jit and exception are",
				name);
		keywords |= (uint64_t)1 << clr_keywords[i].bit;
	}
	if (!providers_find(providers, DOTNET_RUNTIME_PROVIDER))
		providers_push(providers, DOTNET_RUNTIME_PROVIDER, keywords, level);
	return NULL;
}
