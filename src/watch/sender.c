#include "watch/sender.h"

#include "base/library.h"
#include "version.h"

#if SIDEFLAME_PUSHES
#include "base/fd.h"
#include "base/text.h"
#include "base/wait.h"
#include "watch/secret.h"
#include "watch/sum.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>
#include <xxhash.h>

#define ROUTE "/push.v1.PusherService/Push"
#define CONNECT_TIMEOUT_S 10L
#define TIMEOUT_S 30L
#define FIRST_PAUSE_NS NS_PER_S
#define MAX_PAUSE_NS (60 * NS_PER_S)
#define MAX_REQUEST_SIZE (256 * MIB)
#define MAX_REPLY_SHOWN 300

#define MAX_HELD_SIZE (16 * MIB)

/* The names of profiles that were set aside, and that were refused as invalid, end so. */
#define ASIDE ".aside" PUSH_EXTENSION
#define REFUSED ".refused" PUSH_EXTENSION

static struct {
	LIBRARY_POINTER(curl_easy_init);
	LIBRARY_POINTER(curl_easy_setopt);
	LIBRARY_POINTER(curl_easy_perform);
	LIBRARY_POINTER(curl_easy_getinfo);
	LIBRARY_POINTER(curl_easy_strerror);
	LIBRARY_POINTER(curl_easy_cleanup);
} api;

/* curl.h has macros of these names. */
#define SET(s, option, value) (api.curl_easy_setopt)((s)->curl, CURLOPT_##option, value)

struct sender {
	const struct push *push;
	int channel;
	CURL *curl;
	char failure[CURL_ERROR_SIZE];
	struct buffer reply;
	long status; /* of the last answer, or 0 */

	uint64_t pause_ns; /* 0 while all is well */
	char *turn; /* the last of those set aside to have failed, in this round of them */
	char *complaint; /* the last that was logged */
	bool is_ending;

	VEC(struct buffer) held; /* requests that the spool could not take, the oldest first */
	size_t held_size;
	bool retries_refused; /* at the start, and once a profile has been accepted */
	struct idmap
		hopeless; /* hashes of the names that were refused while others were accepted */
};

struct error *sender_check(const struct push_options *options)
{
	SCOPED(secret_deinit) struct buffer secret = { 0 };
	const char *host = strstr(options->url, "://");

	if ((!text_starts_with(options->url, "http://") &&
	     !text_starts_with(options->url, "https://")) ||
	    !strcspn(host + 3, "/:") || strpbrk(host, "?# "))
		return error_create(ERROR_USAGE,
				    "--push takes an address such as http://pyroscope:4040");
	if (memchr(host, '@', 3 + strcspn(host + 3, "/")))
		return error_create(
			ERROR_USAGE,
			"every user can read a command line: put USER:PASSWORD in a file, for --push-auth");
	for (const char *c = options->tenant; c && *c; c++)
		if (*c <= ' ' || *c > '~')
			return error_create(ERROR_USAGE,
					    "--push-tenant takes ASCII with no spaces");
	if (options->ca_file && access(options->ca_file, R_OK))
		return error_os(errno, "cannot read %s", options->ca_file);
	return options->auth_file ? secret_read(options->auth_file, &secret) : NULL;
}

static size_t take_reply(const char *data, size_t item_size, size_t count, void *context)
{
	struct buffer *reply = context;

	buffer_add(reply, data, MIN(item_size * count, MAX_REPLY_SHOWN - reply->size));
	return item_size * count;
}

static struct error *prepare(struct sender *s)
{
	const struct push_options *options = s->push->options;
	const struct library_function functions[] = {
		LIBRARY_FUNCTION(api, curl_easy_init),	   LIBRARY_FUNCTION(api, curl_easy_setopt),
		LIBRARY_FUNCTION(api, curl_easy_perform),  LIBRARY_FUNCTION(api, curl_easy_getinfo),
		LIBRARY_FUNCTION(api, curl_easy_strerror), LIBRARY_FUNCTION(api, curl_easy_cleanup),
	};
	int length = (int)strlen(options->url) - text_ends_with(options->url, "/");
	SCOPED(mem_drop)
	char *url = mem_printf("%.*s%s", length, options->url,
			       text_ends_with(options->url, ROUTE) ? "" : ROUTE);

	TRY(library_load((const char *[]){ "libcurl.so.4", "libcurl-gnutls.so.4", NULL }, functions,
			 ARRAY_SIZE(functions)));
	s->curl = api.curl_easy_init();
	if (!s->curl || SET(s, URL, url))
		return error_create(ERROR_FAILED, "libcurl cannot start");
	SET(s, USERAGENT, "sideflame/" SIDEFLAME_VERSION);
	SET(s, CONNECTTIMEOUT, CONNECT_TIMEOUT_S);
	SET(s, TIMEOUT, TIMEOUT_S);
	SET(s, NOSIGNAL, 1L);
	SET(s, ERRORBUFFER, s->failure);
	SET(s, WRITEFUNCTION, take_reply);
	SET(s, WRITEDATA, &s->reply);
	if (options->ca_file) {
		SET(s, CAINFO, options->ca_file);
		SET(s, CAPATH, NULL);
	}
	return NULL;
}

static struct error *post(struct sender *s, const struct buffer *request)
{
	const struct push_options *options = s->push->options;
	SCOPED(secret_deinit) struct buffer secret = { 0 };

	s->status = 0;
	if (options->auth_file)
		TRY(secret_read(options->auth_file, &secret));
	bool is_basic = strchr(buffer_text(&secret), ':');
	/* libcurl leaves out a header that has no value. */
	SCOPED(mem_drop) char *tenant = mem_printf("X-Scope-OrgID: %s", options->tenant ?: "");
	SCOPED(mem_drop)
	char *bearer = secret.size && !is_basic ?
			       mem_printf("Authorization: Bearer %s", secret.data) :
			       NULL;
	struct curl_slist headers[] = {
		{ "Content-Type: application/proto", &headers[1] },
		{ "Connect-Protocol-Version: 1", &headers[2] },
		{ "Expect:", &headers[3] },
		{ tenant, bearer ? &headers[4] : NULL },
		{ bearer, NULL },
	};

	SET(s, USERPWD, is_basic ? secret.data : NULL);
	SET(s, HTTPHEADER, headers);
	SET(s, POSTFIELDSIZE, (long)request->size);
	SET(s, POSTFIELDS, request->data);
	s->reply.size = 0;
	CURLcode code = api.curl_easy_perform(s->curl);

	SET(s, HTTPHEADER, NULL);
	/* Its own text has times in it, and would make each failure look new. */
	if (code)
		return error_create(ERROR_FAILED, "%s",
				    *s->failure && code != CURLE_COULDNT_CONNECT &&
						    code != CURLE_OPERATION_TIMEDOUT ?
					    s->failure :
					    api.curl_easy_strerror(code));
	(api.curl_easy_getinfo)(s->curl, CURLINFO_RESPONSE_CODE, &s->status);
	return s->status / 100 == 2 ?
		       NULL :
		       error_create(ERROR_REFUSED, "status %ld%s%s", s->status,
				    s->reply.size ? ": " : "", text_trim(buffer_text(&s->reply)));
}

/* Takes @err. A receiver that is down for a day is one line. */
static void complain(struct sender *s, struct error *err, const char *consequence)
{
	SCOPED(mem_drop)
	char *kind = s->status ? mem_printf("%ld", s->status) : mem_strdup(err->message);
	SCOPED(mem_drop)
	char *text = mem_printf("cannot push to %s (%s); %s", s->push->options->url, err->message,
				consequence);

	if (strcmp(kind, s->complaint ?: "") != 0)
		s->push->journal->write(true, text);
	mem_replace(&s->complaint, MOVE(kind));
	error_destroy(err);
}

static bool is_refusal(const struct sender *s)
{
	return s->status == 400 || s->status == 413 || s->status == 422;
}

/* Returns whether it was accepted. If not, the log tells of the @consequence. */
static bool send_request(struct sender *s, const struct buffer *request, const char *consequence)
{
	struct push_counts *counts = s->push->counts;
	struct error *err = post(s, request);

	++*(!err ? &counts->accepted : is_refusal(s) ? &counts->rejected : &counts->failures);
	if (!err || is_refusal(s))
		s->pause_ns = 0;
	if (err)
		complain(s, err, consequence);
	s->retries_refused |= !err;
	return !err;
}

/* Give the file @name the @ending in place of its own. */
static void mark(const struct sender *s, const char *name, const char *ending)
{
	const char *old = text_ends_with(name, ASIDE) ? ASIDE : PUSH_EXTENSION;
	SCOPED(mem_drop) char *from = mem_printf("%s/%s", s->push->spool_path, name);
	SCOPED(mem_drop)
	char *to = mem_printf("%.*s%s", (int)(strlen(from) - strlen(old)), from, ending);

	rename(from, to);
}

/* Returns false if it is to be tried again soon. */
static bool send_file(struct sender *s, const char *name)
{
	SCOPED(mem_drop) char *path = mem_printf("%s/%s", s->push->spool_path, name);
	SCOPED(fd_close) int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	SCOPED(buffer_deinit) struct buffer request = { 0 };

	if (fd < 0 || !fd_read_all(fd, MAX_REQUEST_SIZE, &request))
		return true;
	if (send_request(s, &request, "profiles wait in the spool"))
		unlink(path);
	else if (!is_refusal(s))
		return false;
	else if (!text_ends_with(name, REFUSED))
		mark(s, name, REFUSED);
	return true;
}

static struct buffer take_held(struct sender *s)
{
	struct buffer request = s->held.items[0];

	memmove(s->held.items, s->held.items + 1, --s->held.count * sizeof(request));
	s->held_size -= request.capacity;
	return request;
}

static void hold(struct sender *s, struct buffer request)
{
	while (s->held.count && s->held_size + request.capacity > MAX_HELD_SIZE) {
		struct buffer oldest = take_held(s);

		buffer_deinit(&oldest);
	}
	VEC_PUSH(&s->held, request);
	s->held_size += request.capacity;
}

/* Returns whether there is more to send. */
static bool take_messages(struct sender *s, uint64_t deadline_ns)
{
	if (wait_for(s->channel, POLLIN, deadline_ns) != WAIT_READY)
		return false;
	for (;;) {
		SCOPED(fd_close) int file = -1;
		struct buffer request = { 0 };
		ssize_t size = fd_receive(s->channel, &(char){ 0 }, 1, &file);

		if (size <= 0) {
			s->is_ending = !size || errno != EAGAIN;
			return true;
		}
		if (file >= 0 && !error_ignore(sum_read_file(file, &request)))
			hold(s, request);
		else
			buffer_deinit(&request);
	}
}

/* At random, so that a fleet does not come back all at once. */
static void back_off(struct sender *s)
{
	uint64_t chance = 0;

	s->pause_ns = MIN(MAX(2 * s->pause_ns, FIRST_PAUSE_NS), MAX_PAUSE_NS);
	if (getrandom(&chance, sizeof(chance), GRND_NONBLOCK) < 0)
		chance = wait_now_ns();
	uint64_t deadline_ns = wait_now_ns() + s->pause_ns - chance % (s->pause_ns / 2);

	while (!s->is_ending && wait_now_ns() < deadline_ns)
		take_messages(s, deadline_ns);
}

/* Pyroscope always says 429 to a profile over its burst size, or of a series over its limit. */
static bool may_blame_profile(const struct sender *s)
{
	return s->status == 429 || s->status == 500;
}

/* Returns whether it has gone. */
static bool send_new(struct sender *s, const char *name)
{
	while (!send_file(s, name)) {
		if (may_blame_profile(s)) {
			mark(s, name, ASIDE);
			s->pause_ns = 0;
			back_off(s);
			return false;
		}
		if (s->is_ending)
			return false;
		back_off(s);
	}
	return true;
}

/* One failure ends their turn, and the next begins after it. Returns whether all have gone. */
static bool send_set_aside(struct sender *s, const stored_list *files)
{
	SCOPED(mem_drop) char *last = MOVE(s->turn);

	VEC_EACH (file, files) {
		if (!text_ends_with(file->name, ASIDE) || strcmp(file->name, last ?: "") <= 0 ||
		    send_file(s, file->name))
			continue;
		s->turn = mem_strdup(file->name);
		back_off(s);
		return false;
	}
	return !last;
}

/*
 * A receiver or a proxy that is set up wrongly refuses everything, so a refusal is final for this
 * run only if other profiles are being accepted.
 */
static void send_refused(struct sender *s, const stored_list *files)
{
	struct idmap hopeless = { 0 };
	bool is_answered = true, is_final = s->push->counts->accepted;

	VEC_EACH (file, files) {
		uint64_t hash = XXH3_64bits(file->name, strlen(file->name));
		bool is_known = idmap_find(&s->hopeless, hash) != IDMAP_NONE;

		if (!text_ends_with(file->name, REFUSED))
			continue;
		if (!is_known && is_answered && !send_file(s, file->name))
			is_answered = false;
		if (is_known || (is_answered && is_final && is_refusal(s)))
			idmap_intern(&hopeless, hash);
	}
	idmap_deinit(&s->hopeless);
	s->hopeless = hopeless;
	s->retries_refused = false;
}

/* One that fails goes to the back. Returns whether all have gone. */
static bool send_held(struct sender *s)
{
	while (s->held.count) {
		struct buffer request = take_held(s);
		bool is_accepted = send_request(s, &request, "the spool has no room either");

		if (!is_accepted && !is_refusal(s)) {
			hold(s, request);
			back_off(s);
			return false;
		}
		s->push->counts->unspooled_accepted += is_accepted;
		buffer_deinit(&request);
	}
	return true;
}

/* Returns whether all that it found has gone, or has been refused. */
static bool send_spool(struct sender *s)
{
	SCOPED(stored_list_deinit) stored_list files = retention_list(&s->push->spool);
	bool is_all_gone = send_held(s);

	VEC_EACH (file, &files) {
		if (text_ends_with(file->name, ASIDE) || text_ends_with(file->name, REFUSED) ||
		    send_new(s, file->name))
			continue;
		is_all_gone = false;
		if (s->is_ending && !may_blame_profile(s))
			return false;
	}
	is_all_gone &= send_set_aside(s, &files);
	if (s->retries_refused && !is_refusal(s))
		send_refused(s, &files);
	if (!is_all_gone)
		return false;
	if (s->complaint && s->status / 100 == 2) {
		journal_note(s->push->journal, "Pushing works again.");
		mem_replace(&s->complaint, NULL);
	}
	return true;
}

void sender_run(const struct push *push, int channel)
{
	struct sender s = { push, channel, .retries_refused = true };
	struct error *err = prepare(&s);
	const char *problem = err ? err->message : "";

	fd_write_all(channel, problem, strlen(problem) + 1);
	fcntl(channel, F_SETFL, O_NONBLOCK);
	for (bool is_last = error_ignore(err); !is_last;) {
		is_last = s.is_ending;
		bool is_all_gone = send_spool(&s);

		while (is_all_gone && !s.is_ending && !take_messages(&s, WAIT_FOREVER))
			continue;
	}
	if (s.curl)
		api.curl_easy_cleanup(s.curl);
	buffer_deinit(&s.reply);
	VEC_EACH (request, &s.held)
		buffer_deinit(request);
	free(s.held.items);
	idmap_deinit(&s.hopeless);
	free(s.complaint);
	free(s.turn);
}
#else
struct error *sender_check(const struct push_options *options)
{
	(void)options;
	return library_absent("libcurl");
}

void sender_run(const struct push *push, int channel)
{
	(void)push;
	(void)channel;
}
#endif
