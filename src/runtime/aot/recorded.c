#include "runtime/aot/recorded.h"

#include "base/text.h"
#include "runtime/aot/matching.h"
#include "runtime/aot/names.h"
#include "runtime/dotnet/events.h"

#include <ctype.h>
#include <inttypes.h>

#define MAX_PROGRAM_SIZE (2048 * MIB)
#define GUID_AND_AGE 20

void aot_recorded_deinit(struct aot_recorded *program)
{
	free(program->path);
	free(program->build_id);
}

static char *read_text(struct cursor *c)
{
	struct buffer text = { 0 };

	text_from_utf16(&text, cursor_utf16z(c));
	return buffer_take(&text);
}

void aot_recorded_read_module(struct aot_recorded *program, struct cursor c)
{
	uint64_t id = cursor_u64(&c), assembly = cursor_u64(&c);
	uint32_t flags = cursor_u32(&c);

	cursor_u32(&c); /* reserved */
	if (assembly || !(flags & DOTNET_MODULE_IS_NATIVE) || cursor_utf16z(&c).units || c.problem)
		return;
	/* The runtime's path is only how the program was started. */
	if (id == program->load_address && program->path && *program->path == '/')
		return;
	program->load_address = id;
	mem_replace(&program->path, read_text(&c));
	cursor_u16(&c); /* instance */
	for (int pdb = 0; pdb < 2; pdb++) {
		cursor_bytes(&c, GUID_AND_AGE);
		cursor_utf16z(&c);
	}
	SCOPED(mem_drop) char *build_id = read_text(&c);

	for (char *digit = build_id; *digit; digit++)
		*digit = (char)tolower((unsigned char)*digit);
	if (*build_id && !build_id[strspn(build_id, "0123456789abcdef")])
		mem_replace(&program->build_id, MOVE(build_id));
}

/* The runtime does not terminate the path, so a few stray characters can follow it. */
static void trim_path(struct aot_recorded *program, const char *command)
{
	size_t same = 0;

	if (!program->path)
		program->path = mem_strndup(command, strcspn(command, " "));
	while (command[same] && command[same] == program->path[same])
		same++;
	if (same && (!command[same] || command[same] == ' '))
		program->path[same] = '\0';
	if (!*program->path)
		mem_replace(&program->path, mem_strdup("program"));
}

/* This replaces the reason that the recorder stored. */
static void explain(struct trace_info *info, const char *reason)
{
	mem_replace(&info->told_unnamed_reason, NULL);
	trace_info_set(&info->unnamed_reason, reason);
}

static void name_addresses(struct aot_recorded *program, struct binary *binary,
			   const struct aot_evidence *evidence, struct dotnet_methods *methods,
			   struct profile *profile)
{
	struct aot_names *names = aot_names_open(binary);
	uint64_t bias = program->load_address - binary_file(binary)->base;

	for (size_t i = 0; i < evidence->count; i++) {
		uint64_t address = evidence->addresses[i];
		uint64_t place = address - bias - evidence->is_return[i];
		struct aot_method method;
		const char *file;
		uint32_t line;

		if (!aot_names_method(names, place, &method))
			continue;
		if (binary_line(binary, place, &file, &line))
			address_lines_set(&methods->lines, profile, address, file, line);
		if (code_map_find(&methods->code, place + bias, 0) != CODE_NONE)
			continue;
		if (method.origin.name)
			dotnet_methods_add(methods, method.module, &method.origin);
		code_map_add(
			&methods->code,
			(struct code_range){
				method.code.start + bias, 0,
				(uint32_t)MIN(method.code.end - method.code.start, CODE_MAX_SIZE),
				dotnet_methods_add(methods, method.module, &method.name),
				CODE_PRESENT });
	}
	explain(&profile->info, aot_names_unnamed_reason(names));
	aot_names_close(names);
}

static void ask_for_binary(const struct aot_recorded *program, struct trace_info *info)
{
	SCOPED(mem_drop)
	char *reason =
		mem_printf("NativeAOT names no methods in a trace; give %s%s%s%s or its .dbg "
			   "file with --symbols",
			   text_basename(program->path), program->build_id ? " (build id " : "",
			   program->build_id ?: "", program->build_id ? ")" : "");

	trace_info_set(&info->unnamed_reason, reason);
}

static struct error *name_program(struct aot_recorded *program, const struct address_stacks *stacks,
				  struct dotnet_methods *methods, struct profile *profile)
{
	const struct symbol_options *options = profile->symbols;
	struct trace_info *info = &profile->info;
	bool has_paths = options && options->paths.count;

	if (options && options->load_address)
		program->load_address = options->load_address;
	if (!program->load_address && !has_paths)
		return NULL;
	trim_path(program, info->command ?: "");
	if (program->load_address && !methods->methods.count)
		ask_for_binary(program, info);
	if (!has_paths || !stacks->addresses.count)
		return NULL;

	SCOPED(mem_drop) bool *is_return = address_stacks_find_returns(stacks);
	struct aot_evidence evidence = { program->path,
					 program->build_id ?: "",
					 program->load_address,
					 stacks->address_ids.keys.items,
					 is_return,
					 stacks->addresses.count };
	struct binary *binary = NULL;
	struct error *err = aot_match(&evidence, options, &binary);

	/* Our own recordings already have names, and a live one must not fail over this. */
	if (err && info->recorder) {
		explain(info, err->message);
		error_destroy(err);
		return NULL;
	}
	if (binary) {
		program->load_address = evidence.load_address;
		if (!program->build_id) {
			mem_replace(&program->path, mem_strdup(binary_path(binary)));
			program->build_id = mem_strdup(binary_build_id(binary));
		}
		name_addresses(program, binary, &evidence, methods, profile);
	}
	binary_close(binary);
	return err;
}

struct error *aot_recorded_name(struct aot_recorded *program, const struct address_stacks *stacks,
				struct dotnet_methods *methods, struct profile *profile)
{
	/* A trace that has names and no such module is CoreCLR's. */
	if (!program->path && methods->methods.count)
		return NULL;
	TRY(name_program(program, stacks, methods, profile));
	if (program->load_address && !profile->info.runtime)
		trace_info_set(&profile->info.runtime, ".NET NativeAOT");
	return NULL;
}

bool aot_recorded_unnamed(const struct aot_recorded *program, struct profile *profile,
			  uint64_t address, uint32_t *frame_out)
{
	uint64_t offset = address - program->load_address;

	if (!program->load_address || offset >= MAX_PROGRAM_SIZE)
		return false;
	const char *module = text_basename(program->path);
	SCOPED(mem_drop) char *name = mem_printf("%s+0x%" PRIx64, module, offset);

	*frame_out = profile_add_frame(profile, &(struct frame_text){
							.kind = FRAME_UNNAMED,
							.name = name,
							.raw_name = "?!?",
							.module = module,
							.path = program->path,
							.build_id = program->build_id,
							.offset = offset,
						});
	return true;
}
