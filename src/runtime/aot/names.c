#include "runtime/aot/names.h"

#include "base/text.h"
#include "runtime/aot/live_types.h"
#include "runtime/aot/mangled.h"
#include "runtime/aot/startup.h"
#include "runtime/dotnet/activity.h"
#include "symbols/module.h"
#include "symbols/symbol_table.h"

struct aot_names {
	struct code_namer namer;
	struct binary *binary;
	const struct elf_file *file;
	char *program;

	bool is_loaded;
	const char *problem; /* with the metadata */
	struct aot_image image;
	struct aot_method_map map;
	struct aot_startup startup;

	struct aot_spelling method, origin;
	uint64_t origin_start; /* of the method whose origin was last sought */
	bool has_origin;
	struct buffer text, raw_text;
};

struct aot_names *aot_names_open(struct binary *binary)
{
	const struct elf_file *file = binary_file(binary);

	if (!aot_image_code(file))
		return NULL;
	struct aot_names *names = NEW(struct aot_names);
	const char *program = text_basename(binary_path(binary));

	names->binary = binary;
	names->file = file;
	names->program = mem_strndup(
		program, strlen(program) - (text_ends_with(program, ".dbg") ? strlen(".dbg") : 0));
	return names;
}

void aot_names_close(struct aot_names *names)
{
	if (!names)
		return;
	aot_method_map_deinit(&names->map);
	aot_image_deinit(&names->image);
	aot_spelling_deinit(&names->method);
	aot_spelling_deinit(&names->origin);
	buffer_deinit(&names->text);
	buffer_deinit(&names->raw_text);
	free(names->program);
	free(names);
}

static void load(struct aot_names *names)
{
	if (names->is_loaded)
		return;
	names->is_loaded = true;
	names->problem = aot_image_init(&names->image, names->file);
	if (names->problem)
		return;
	aot_method_map_init(&names->map, &names->image, names->file);
	names->startup = aot_startup_find(names->file, &names->map);
}

static bool read_from_file(void *types, uint64_t address, void *data, size_t size)
{
	aot_types_read(types, address, data, size);
	return true;
}

static const char *spell_type(struct aot_names *names, const struct clr_image *image, uint64_t type)
{
	names->text.size = 0;
	aot_live_name(&(struct aot_live_types){ image, &names->map }, type, &names->text);
	return buffer_text(&names->text);
}

const char *aot_names_type(struct aot_names *names, const struct process_access *memory,
			   uint64_t bias, uint64_t type)
{
	const struct process_access file = { read_from_file, .context = &names->map.types };

	load(names);
	if (names->problem)
		return NULL;
	const char *name = spell_type(names, &(struct clr_image){ &file }, type - bias);

	if (strstr(name, AOT_UNNAMED_TYPE) && process_read(memory, type, &(char){ 0 }, 1))
		return spell_type(names, &(struct clr_image){ memory, .bias = bias }, type);
	return text_starts_with(name, AOT_UNNAMED_TYPE) ? NULL : name;
}

static bool find_in_metadata(struct aot_names *names, uint64_t address, struct aot_method *method)
{
	uint64_t start;

	if (!aot_image_method(names->file, address, &start, &method->code))
		return false;
	if (!aot_method_map_find(&names->map, start, &names->method))
		return aot_startup_spell(&names->startup, start, names->program, &names->method);
	if (names->origin_start != start)
		names->has_origin =
			aot_method_map_origin(&names->map, &names->method, &names->origin);
	names->origin_start = start;
	if (names->has_origin)
		method->origin = aot_spelling_name(&names->origin);
	return true;
}

/* Every function in these sections has a symbol, though .NET 8 gives many of them no size. */
static bool find_in_symbols(struct aot_names *names, uint64_t address, struct aot_method *method)
{
	const Elf64_Shdr *section = aot_image_code(names->file);

	if (address - section->sh_addr >= section->sh_size)
		section = elf_file_section_header(names->file, "__unbox");
	return section &&
	       symbol_table_find_dense(binary_symbols(names->binary), section, address,
				       &names->text, &method->code) &&
	       aot_unmangle(buffer_text(&names->text), names->program, &names->method);
}

bool aot_names_method(struct aot_names *names, uint64_t address, struct aot_method *method_out)
{
	struct aot_method method = { 0 };

	load(names);
	if (!find_in_metadata(names, address, &method) && !find_in_symbols(names, address, &method))
		return false;
	method.module = buffer_text(&names->method.module);
	method.name = aot_spelling_name(&names->method);
	*method_out = method;
	return true;
}

bool aot_names_frame(struct aot_names *names, uint64_t address, struct frame_text *frame_out)
{
	struct buffer *text = &names->text, *raw = &names->raw_text;
	struct aot_method method;

	if (!aot_names_method(names, address, &method))
		return false;
	bool is_state_machine = csharp_state_machine_origin(raw, &method.name);

	text->size = 0;
	csharp_stem(text, &method.name);
	if (is_state_machine && !method.origin.name)
		buffer_add_text(text, "(...)");
	else
		csharp_parameters(text, method.origin.name ? &method.origin : &method.name);
	raw->size = 0;
	buffer_printf(raw, "%s!%s.%s%s", method.module, method.name.type, method.name.name,
		      strchrnul(method.name.signature, '('));

	*frame_out = (struct frame_text){
		dotnet_activity_of(&method.name) == ACTIVITY_APPLICATION ? FRAME_MANAGED :
									   FRAME_LIBRARY,
		buffer_text(text),
		buffer_text(raw),
		method.module,
	};
	if (is_state_machine)
		frame_out->role = ROLE_STATE_MACHINE;
	else if (csharp_starts_state_machine(&method.name))
		frame_out->role = ROLE_STARTS_STATE_MACHINE;
	binary_line(names->binary, address, &frame_out->file, &frame_out->line);
	return true;
}

const char *aot_names_unnamed_reason(struct aot_names *names)
{
	load(names);
	if (binary_symbols(names->binary)->symbols.count)
		return binary_unnamed_reason(names->binary);
	names->text.size = 0;
	buffer_printf(&names->text, "%s (%s)", binary_unnamed_reason(names->binary),
		      names->problem ?:
			      names->map.has_stack_trace_data ?
			      "its metadata names methods, but not "
			      "stubs or the runtime's own code" :
			      "it was built with StackTraceSupport=false");
	return buffer_text(&names->text);
}

static bool namer_frame(struct code_namer *self, uint64_t address, struct frame_text *frame_out)
{
	return aot_names_frame((struct aot_names *)self, address, frame_out);
}

static const char *namer_reason(struct code_namer *self)
{
	return aot_names_unnamed_reason((struct aot_names *)self);
}

static void namer_destroy(struct code_namer *self)
{
	aot_names_close((struct aot_names *)self);
}

struct code_namer *aot_names_namer(struct binary *binary)
{
	struct aot_names *names = aot_names_open(binary);

	if (!names)
		return NULL;
	names->namer = (struct code_namer){ namer_frame, namer_reason, namer_destroy };
	return &names->namer;
}
