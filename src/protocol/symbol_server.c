/* The paths are those of SSQP_Key_Conventions.md in dotnet/symstore, and of debuginfod(8). */
#include "protocol/symbol_server.h"

#include "base/fd.h"
#include "base/folder.h"
#include "base/output.h"
#include "base/text.h"
#include "base/units.h"
#include "base/wait.h"
#include "protocol/http.h"
#include "symbols/elf_file.h"
#include "symbols/pdb_files.h"

#include <ctype.h>
#include <fcntl.h>
#include <unistd.h>

#define MICROSOFT_SERVER "https://msdl.microsoft.com/download/symbols"
#define MICROSOFT_ID_DIGITS 40
#define MAX_NAME 200
#define MAX_DEBUG_FILE_SIZE (4096 * MIB)

struct host {
	char *url;
	bool is_debuginfod;
	bool has_failed; /* it is not asked again */
};

struct symbol_server {
	struct fetch_listener listener;
	char *cache;
	VEC(struct host) hosts;
	struct http_client *client;
	bool has_stopped; /* only the cache is used from now on */
};

struct request {
	struct symbol_server *server;
	enum symbol_file kind;
	const char *id, *name;
	char *path; /* in the cache */
	struct output *output;
	unsigned interrupts;
};

static PRINTF_LIKE(3, 4) void tell(const struct symbol_server *s, bool is_warning,
				   const char *format, ...)
{
	SCOPED(mem_drop) char *text = MEM_PRINTF_ARGUMENTS(format);

	s->listener.notice(is_warning, text);
}

/* Without the password that it may have. */
static const char *shown_url(const struct host *host)
{
	const char *at = strrchr(host->url, '@');

	return at ? at + 1 : host->url;
}

static uint64_t max_size(const struct request *r)
{
	return r->kind == SYMBOL_PDB ? PDB_MAX_TOTAL_SIZE : MAX_DEBUG_FILE_SIZE;
}

static bool receive(void *context, const char *data, size_t size)
{
	struct request *r = context;

	buffer_add(&r->output->buffer, data, size);
	output_drain(r->output);
	return !r->output->os_errno && output_size(r->output) <= max_size(r);
}

static bool show_progress(void *context, uint64_t done, uint64_t total)
{
	const struct request *r = context;

	r->server->listener.progress(r->name, done, total);
	return wait_interrupts() == r->interrupts;
}

static bool is_cached(const struct request *r)
{
	SCOPED(fd_close) int fd = fd_open_regular(open(r->path, O_PATH | O_CLOEXEC));
	SCOPED(buffer_deinit) struct buffer contents = { 0 };

	if (r->kind == SYMBOL_DEBUG_FILE) {
		SCOPED(elf_file_drop) struct elf_file *file = elf_file_open(fd_take(&fd));

		return file && !strcmp(file->build_id, r->id);
	}
	struct pdb *pdb = fd_read_all(fd, max_size(r), &contents) ? pdb_open(&contents) : NULL;
	bool is_right = pdb && pdb_has_id(pdb, r->id);

	pdb_close(pdb);
	return is_right;
}

static char *url_of(const struct request *r, const struct host *host)
{
	if (host->is_debuginfod)
		return mem_printf("%s/buildid/%s/debuginfo", host->url, r->id);
	if (r->kind == SYMBOL_DEBUG_FILE)
		return mem_printf("%s/_.debug/elf-buildid-sym-%s%.*s/_.debug", host->url, r->id,
				  MAX(MICROSOFT_ID_DIGITS - (int)strlen(r->id), 0),
				  "0000000000000000000000000000000000000000");
	SCOPED(mem_drop) char *name = mem_strdup(r->name);

	for (char *c = name; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	return mem_printf("%s/%s/%sFFFFFFFF/%s", host->url, name, r->id, name);
}

/* What the server does wrong is a warning. An error ends all fetching. */
static struct error *download(struct request *r, struct host *host, bool *has_file_out)
{
	struct symbol_server *s = r->server;
	SCOPED(mem_drop) char *url = url_of(r, host);
	SCOPED(output_drop) struct output *output = NULL;
	const struct http_request request = { url, .receive = receive, show_progress, r };
	struct http_response response;

	TRY(output_open_unfollowed(r->path, &output));
	r->output = output;
	struct error *err = http_send(s->client, &request, &response);

	r->output = NULL;
	if (!err && response.status / 100 != 2 && response.status != 404)
		err = error_create(ERROR_REFUSED, "status %ld", response.status);
	if (output_size(output) > max_size(r)) {
		tell(s, true, "the symbols of %s are past the limit of %s", r->name,
		     units_size(max_size(r)).text);
	} else if (err && err->kind == ERROR_INTERRUPTED) {
		return error_first(output_flush(output), err);
	} else if (err) {
		host->has_failed = true;
		tell(s, true, "no more symbols from %s: %s", shown_url(host), err->message);
	}
	if (error_ignore(err) || response.status == 404)
		return NULL;
	TRY(output_finish(output));
	if ((*has_file_out = is_cached(r))) {
		tell(s, false, "Fetched the symbols of %s (%s) from %s.", r->name,
		     units_size(output_size(output)).text, shown_url(host));
	} else {
		unlink(r->path);
		tell(s, true, "what %s sent for %s is not of that build, and is not used",
		     shown_url(host), r->name);
	}
	return NULL;
}

/* Ids and names come from a trace, and go into paths. */
static bool is_made_of(const char *text, const char *others, int (*is_member)(int))
{
	for (const char *c = text; *c; c++)
		if (!is_member((unsigned char)*c) && !strchr(others, *c))
			return false;
	return *text && strlen(text) <= MAX_NAME;
}

static char *fetch(void *context, enum symbol_file kind, const char *id, const char *name)
{
	struct symbol_server *s = context;
	bool is_pdb = kind == SYMBOL_PDB;

	if (!is_made_of(id, "", isxdigit) ||
	    (is_pdb && (*name == '.' || !is_made_of(name, "._-", isalnum))))
		return NULL;
	SCOPED(mem_drop)
	char *path = mem_printf("%s/%s.%s", s->cache, id, is_pdb ? "pdb" : "debug");
	struct request r = { s, kind, id, name, path, .interrupts = wait_interrupts() };
	bool has_file = is_cached(&r);

	VEC_EACH (host, &s->hosts) {
		if (has_file || s->has_stopped || host->has_failed ||
		    (is_pdb && host->is_debuginfod))
			continue;
		struct error *err = download(&r, host, &has_file);

		if (err)
			tell(s, true, "no more symbols are fetched: %s", err->message);
		s->has_stopped = error_ignore(err);
	}
	return has_file ? MOVE(path) : NULL;
}

static void add_hosts(struct symbol_server *s, const char *urls, bool is_debuginfod)
{
	SCOPED(mem_drop) char *list = mem_strdup(urls);

	for (char *rest = list, *url; (url = strsep(&rest, " "));)
		if (*url && !text_starts_with(url, "ima:")) /* a setting, and no server */
			VEC_PUSH(&s->hosts,
				 (struct host){
					 mem_strndup(url, strlen(url) - text_ends_with(url, "/")),
					 is_debuginfod });
}

static struct error *make_cache(struct symbol_server *s)
{
	const char *base = getenv("XDG_CACHE_HOME");

	s->cache = base && *base ? mem_printf("%s/sideflame/symbols", base) :
				   mem_printf("%s/.cache/sideflame/symbols", getenv("HOME") ?: "");
	int os_errno = folder_make_all(s->cache, false);

	if (access(s->cache, F_OK))
		return error_os(os_errno, "cannot make the cache %s (XDG_CACHE_HOME moves it)",
				s->cache);
	return NULL;
}

struct error *symbol_server_open(const struct fetch_listener *listener,
				 struct symbol_options *options, struct symbol_server **server_out)
{
	struct symbol_server *s = NEW(struct symbol_server);
	struct error *err = http_client_open(&(struct http_options){ 0 }, &s->client) ?:
											make_cache(s);

	if (err) {
		symbol_server_close(s);
		return err;
	}
	s->listener = *listener;
	add_hosts(s, getenv("DEBUGINFOD_URLS") ?: "", true);
	add_hosts(s, getenv("SIDEFLAME_SYMBOL_SERVERS") ?: MICROSOFT_SERVER, false);
	options->fetch = fetch;
	options->fetch_context = *server_out = s;
	return NULL;
}

void symbol_server_close(struct symbol_server *server)
{
	if (!server)
		return;
	http_client_close(server->client);
	VEC_EACH (host, &server->hosts)
		free(host->url);
	free(server->hosts.items);
	free(server->cache);
	free(server);
}
