#include "runtime/hotspot/safepoint_map.h"

#include "runtime/hotspot/instruction.h"
#include "runtime/hotspot/shape.h"

#define MAX_CODE_SIZE MIB
#define MAX_TRAP_SETUP 64 /* instructions that save registers before a trap */

struct machine_instruction {
	uint32_t offset;
	uint32_t target; /* an offset at first, and then an index; or NOWHERE */
	uint32_t safepoint; /* in the tree; or NOWHERE */
	enum flow flow;
};

void safepoint_map_deinit(struct safepoint_map *map)
{
	inline_tree_deinit(&map->tree);
	free(map->instructions.items);
	flow_graph_deinit(&map->flow);
	*map = (struct safepoint_map){ 0 };
}

static uint32_t instruction_at(const struct safepoint_map *map, uint64_t offset)
{
	size_t count = VEC_COUNT_UP_TO(&map->instructions, offset, offset);

	return count && map->instructions.items[count - 1].offset == offset ? (uint32_t)count - 1 :
									      NOWHERE;
}

/* The last instruction that this adds stands for the end of the code. */
static bool decode(struct safepoint_map *map, struct jvm *jvm, const struct blob *blob)
{
	SCOPED(buffer_deinit) struct buffer code = { 0 };
	uint64_t size = nmethod_code_end(jvm, blob) - blob->code;

	if (size > MAX_CODE_SIZE || !jvm_read_buffer(&jvm->memory, blob->code, size, &code))
		return false;

	struct cursor c = cursor_over(code.data, size);

	while (!c.problem) {
		uint32_t offset = (uint32_t)c.pos;
		uint64_t target = UINT64_MAX;

		enum flow flow = instruction_next(&c, &target);
		VEC_PUSH(&map->instructions,
			 (struct machine_instruction){ offset,
						       target < size ? (uint32_t)target : NOWHERE,
						       NOWHERE, c.problem ? FLOW_END : flow });
	}
	/* A jump into the middle of an instruction means that the decoder is out of sync. */
	VEC_EACH (instruction, &map->instructions)
		if (instruction->target != NOWHERE &&
		    (instruction->target = instruction_at(map, instruction->target)) == NOWHERE)
			return false;
	return true;
}

static enum safepoint_kind kind_of_call(struct jvm *jvm, struct blobs *blobs, uint64_t target,
					uint64_t time_ns)
{
	uint32_t index = blobs_find(blobs, jvm, target, time_ns);
	char name[BLOB_MAX_NAME];

	if (index == IDMAP_NONE)
		return blobs_cover(blobs, target) ? SAFEPOINT_JAVA_CALL : SAFEPOINT_RUNTIME;
	if (blobs->list.items[index].kind != BLOB_STUB)
		return SAFEPOINT_JAVA_CALL;
	jvm_read_text(&jvm->memory, blobs->list.items[index].name, name, sizeof(name));
	if (strstr(name, "resolve_"))
		return SAFEPOINT_JAVA_CALL;
	return strstr(name, "UncommonTrap") || strstr(name, "throw_") ? SAFEPOINT_TRAP :
									SAFEPOINT_RUNTIME;
}

static bool add_safepoints(struct safepoint_map *map, struct jvm *jvm, struct blobs *blobs,
			   const struct blob *blob, uint64_t time_ns)
{
	size_t count = MIN(nmethod_record_count(jvm, blob), map->instructions.count + 2);

	for (size_t i = 0; i < count; i++) {
		struct scope scopes[MAX_SCOPES];
		enum safepoint_kind kind = SAFEPOINT_INLINE;
		int32_t offset;
		uint32_t record = nmethod_record(jvm, blob, i, &offset);

		if (!record)
			continue;

		size_t depth = nmethod_scopes(jvm, blob, record, scopes);
		uint32_t at = instruction_at(map, (uint32_t)offset);

		if (!depth || at == NOWHERE)
			return false;
		/* A call's record is for its return address. */
		if (at && map->instructions.items[at - 1].flow == FLOW_CALL) {
			at--;
			kind = kind_of_call(
				jvm, blobs,
				shape_call_target(&jvm->memory, blob->code + (uint32_t)offset),
				time_ns);
		}
		map->instructions.items[at].safepoint =
			inline_tree_add_safepoint(&map->tree, scopes, depth, kind);
		if (kind == SAFEPOINT_TRAP)
			map->instructions.items[at].flow = FLOW_END;
	}
	return true;
}

/* The safepoint of the trap that the code at @index goes straight to; or NOWHERE. */
static uint32_t trap_from(const struct safepoint_map *map, uint32_t index)
{
	for (int i = 0; i < MAX_TRAP_SETUP && index < map->instructions.count; i++) {
		const struct machine_instruction *at = &map->instructions.items[index];

		if (at->flow == FLOW_END)
			return at->safepoint;
		if (at->flow != FLOW_NEXT && at->flow != FLOW_JUMP)
			break;
		index = at->flow == FLOW_JUMP ? at->target : index + 1;
	}
	return NOWHERE;
}

/* The interpreter takes over from a trap, so its bytecode is also that of the branch to it. */
static void link_instructions(struct safepoint_map *map)
{
	for (uint32_t i = 0; i < map->instructions.count; i++) {
		struct machine_instruction *at = &map->instructions.items[i];

		if (at->flow == FLOW_BRANCH && at->safepoint == NOWHERE)
			at->safepoint = MIN(trap_from(map, at->target), trap_from(map, i + 1));
		if (at->flow != FLOW_JUMP && at->flow != FLOW_END)
			flow_graph_add(&map->flow, i, i + 1);
		if (at->target != NOWHERE)
			flow_graph_add(&map->flow, i, at->target);
	}
	flow_graph_finish(&map->flow, map->instructions.count);
}

bool safepoint_map_init(struct safepoint_map *map, struct jvm *jvm, struct blobs *blobs,
			const struct blob *blob, uint64_t time_ns)
{
	const struct blob copy = *blob; /* finding other blobs moves it */
	const struct inline_tree *tree = &map->tree;

	*map = (struct safepoint_map){ 0 };
	if (!decode(map, jvm, &copy) || !add_safepoints(map, jvm, blobs, &copy, time_ns) ||
	    !inline_tree_expand(&map->tree, jvm, &copy))
		return false;
	link_instructions(map);
	map->size = map->flow.size + tree->flow.size +
		    map->instructions.capacity * sizeof(*map->instructions.items) +
		    tree->steps.capacity * sizeof(*tree->steps.items) +
		    tree->methods.capacity * sizeof(*tree->methods.items) +
		    tree->safepoints.capacity * sizeof(*tree->safepoints.items);
	return true;
}

static uint32_t step_of(const struct safepoint_map *map, uint32_t instruction)
{
	uint32_t safepoint = map->instructions.items[instruction].safepoint;

	return safepoint == NOWHERE ? NOWHERE : map->tree.safepoints.items[safepoint].step;
}

static void add_neighbour(struct neighbours *found, enum direction direction, uint32_t step)
{
	size_t *count = &found->counts[direction];

	for (size_t i = 0; i < *count; i++)
		if (found->steps[direction][i] == step)
			return;
	if (*count < MAX_NEIGHBOURS)
		found->steps[direction][(*count)++] = step;
}

/* Breadth first. */
static void search(const struct safepoint_map *map, uint32_t start, enum direction direction,
		   struct neighbours *found)
{
	SCOPED(mem_drop) bool *is_seen = mem_alloc(map->instructions.count, sizeof(*is_seen));
	SCOPED(id_list_deinit) id_list queue = { 0 };

	VEC_PUSH(&queue, start);
	for (size_t i = 0; i < queue.count; i++) {
		uint32_t at = queue.items[i];

		FLOW_EACH(next, &map->flow, at, direction)
		{
			if (is_seen[*next])
				continue;
			is_seen[*next] = true;
			if (step_of(map, *next) == NOWHERE)
				VEC_PUSH(&queue, *next);
			else
				add_neighbour(found, direction, step_of(map, *next));
		}
	}
	found->is_in_loop = is_seen[start];
}

bool safepoint_map_find(const struct safepoint_map *map, uint64_t offset,
			struct neighbours *found_out)
{
	uint32_t at = instruction_at(map, offset), previous = NOWHERE;
	size_t ways_in = 0;

	if (at == NOWHERE)
		return false;
	/* An interrupt waits for the slow instruction, so the time is the previous one's. */
	FLOW_EACH(before, &map->flow, at, BACKWARD)
	{
		previous = *before;
		ways_in++;
	}
	if (ways_in == 1)
		at = previous;
	*found_out = (struct neighbours){ .own = step_of(map, at) };
	if (found_out->own == NOWHERE) {
		search(map, at, BACKWARD, found_out);
		search(map, at, FORWARD, found_out);
	}
	return true;
}
