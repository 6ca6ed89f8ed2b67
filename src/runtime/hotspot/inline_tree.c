#include "runtime/hotspot/inline_tree.h"

#include "runtime/hotspot/call_targets.h"

/* Twice what the compilers inline by default. */
#define MAX_INLINED_SIZE 650

#define MAX_STEPS 50000

/*
 * Calls in code that was never compiled look just like inlined ones, and lead to ever more. So a
 * method this far below the last one with a safepoint stands for its callees, as all do in the end.
 */
#define MAX_SILENT_DEPTH 4
#define MAX_STEPS_WITH_SILENT_CALLS 5000

/* A getter or a setter is a single instruction, which counts as its caller's. */
#define MAX_TRIVIAL_SIZE 6

void inline_tree_deinit(struct inline_tree *tree)
{
	free(tree->methods.items);
	free(tree->safepoints.items);
	free(tree->steps.items);
	free(tree->loops.items);
	flow_graph_deinit(&tree->flow);
	*tree = (struct inline_tree){ 0 };
}

static uint32_t add_method(struct inline_tree *tree, uint32_t caller, uint16_t bci, uint64_t method)
{
	struct inlined_method added = { method,
					caller,
					bci,
					.last_callee = NOWHERE,
					.previous_sibling = NOWHERE,
					.last_safepoint = NOWHERE };

	if (caller != NOWHERE) {
		struct inlined_method *parent = &tree->methods.items[caller];

		for (uint32_t i = parent->last_callee; i != NOWHERE;
		     i = tree->methods.items[i].previous_sibling)
			if (tree->methods.items[i].caller_bci == bci &&
			    tree->methods.items[i].method == method)
				return i;
		added.depth = parent->depth + 1;
		added.silent_depth = tree->steps.count ? parent->silent_depth + 1 : 0;
		added.previous_sibling = parent->last_callee;
		parent->last_callee = (uint32_t)tree->methods.count;
	} else if (tree->methods.count) {
		return 0;
	}
	VEC_PUSH(&tree->methods, added);
	return (uint32_t)tree->methods.count - 1;
}

uint32_t inline_tree_add_safepoint(struct inline_tree *tree, const struct scope *scopes,
				   size_t count, enum safepoint_kind kind)
{
	uint32_t index = add_method(tree, NOWHERE, 0, scopes[count - 1].method);

	for (size_t i = count - 1; i--;)
		index = add_method(tree, index, (uint16_t)scopes[i + 1].bci, scopes[i].method);

	uint32_t *last = &tree->methods.items[index].last_safepoint;

	VEC_PUSH(&tree->safepoints, (struct safepoint){ kind, scopes[0].bci, *last, NOWHERE });
	return *last = (uint32_t)tree->safepoints.count - 1;
}

struct expansion {
	struct inline_tree *tree;
	struct jvm *jvm;
	struct referenced referenced;
};

/* What is known of one index in a method's bytecodes. */
struct place {
	bool is_start, has_java_call;
	uint8_t kind;
	uint16_t operand;
	uint32_t loop_end; /* 1 more than the index of the last jump back to here; or 0 */
	uint32_t entry, step; /* they differ at the head of a loop, which is entered by a step */
};

static uint32_t add_step(struct inline_tree *tree, struct inlined_step step)
{
	VEC_PUSH(&tree->steps, step);
	return (uint32_t)tree->steps.count - 1;
}

static uint32_t next_step(const struct inline_tree *tree)
{
	return (uint32_t)tree->steps.count;
}

static uint32_t code_size_of(struct jvm *jvm, uint64_t method, uint64_t *code_out)
{
	uint64_t constant = jvm_word(&jvm->memory, method + jvm->layout.method.constant);

	*code_out = constant + jvm->layout.method.header_size;
	return jvm_u16(&jvm->memory, constant + jvm->layout.method.code_size);
}

static bool is_trivial(struct jvm *jvm, uint64_t address, uint32_t size)
{
	SCOPED(flow_graph_deinit) struct flow_graph jumps = { 0 };
	uint8_t code[MAX_TRIVIAL_SIZE];
	uint16_t operand;

	if (size > sizeof(code) || !jvm_read(&jvm->memory, address, code, size))
		return false;
	for (struct cursor c = cursor_over(code, size); cursor_left(&c) && !c.problem;)
		if (bytecode_is_call(bytecode_next(&c, &jumps, &operand)))
			return false;
	return true;
}

static bool can_be_inlined(const struct expansion *e, uint32_t caller, uint64_t method)
{
	const struct inlined_method *methods = e->tree->methods.items;
	uint64_t code;
	uint32_t size = code_size_of(e->jvm, method, &code);

	if (is_trivial(e->jvm, code, size) || size > MAX_INLINED_SIZE)
		return false;
	/* Recursion ends in a real call, so a safepoint names each copy. */
	for (; caller != NOWHERE; caller = methods[caller].caller)
		if (methods[caller].method == method)
			return false;
	return true;
}

static bool has_callee_at(const struct inline_tree *tree, uint32_t caller, uint16_t bci)
{
	for (uint32_t i = tree->methods.items[caller].last_callee; i != NOWHERE;
	     i = tree->methods.items[i].previous_sibling)
		if (tree->methods.items[i].caller_bci == bci)
			return true;
	return false;
}

static bool is_leaf(const struct inline_tree *tree, uint32_t index)
{
	return tree->methods.items[index].silent_depth >=
	       (tree->steps.count < MAX_STEPS_WITH_SILENT_CALLS ? MAX_SILENT_DEPTH : 1);
}

/* Add the methods that may be inlined here and that no safepoint names. */
static void add_silent_callees(struct expansion *e, uint32_t caller, uint16_t bci,
			       const struct place *place)
{
	struct inline_tree *tree = e->tree;
	bool is_explained = place->has_java_call || has_callee_at(tree, caller, bci);

	/* A virtual call can be inlined for two classes of receiver, and be a call for the rest. */
	if ((is_explained && place->kind == BYTECODE_CALL_EXACT) || is_leaf(tree, caller))
		return;

	struct call_targets targets = call_targets_find(e->jvm, &e->referenced,
							tree->methods.items[caller].method,
							place->kind, place->operand);

	if (targets.is_open && targets.count && !is_explained) {
		uint32_t index = add_method(tree, caller, bci, targets.methods[0]);

		tree->methods.items[index].is_open = tree->methods.items[index].has_loop = true;
	}
	for (size_t i = 0; !targets.is_open && i < targets.count; i++)
		if (can_be_inlined(e, caller, targets.methods[i]))
			add_method(tree, caller, bci, targets.methods[i]);
}

static bool expand_method(struct expansion *e, uint32_t index, id_list *returns);

/* The call's own step has been added. A real call comes next, and then each inlined method. */
static bool expand_call(struct expansion *e, uint32_t caller, uint16_t bci,
			const struct place *place)
{
	struct inline_tree *tree = e->tree;
	SCOPED(id_list_deinit) id_list returns = { 0 };

	add_silent_callees(e, caller, bci, place);
	if (place->has_java_call) {
		flow_graph_add(&tree->flow, place->step, next_step(tree));
		VEC_PUSH(&returns, add_step(tree, (struct inlined_step){ caller, bci, .works = true,
									 .is_call = true }));
	}
	for (uint32_t i = tree->methods.items[caller].last_callee; i != NOWHERE;
	     i = tree->methods.items[i].previous_sibling) {
		if (tree->methods.items[i].caller_bci != bci)
			continue;
		flow_graph_add(&tree->flow, place->step, next_step(tree));
		if (!expand_method(e, i, &returns))
			return false;
	}
	if (next_step(tree) == place->step + 1) {
		tree->steps.items[place->step].works = true;
		tree->steps.items[place->step].may_loop = place->kind == BYTECODE_CALL_DYNAMIC ||
							  is_leaf(tree, caller);
		VEC_PUSH(&returns, place->step);
	}
	VEC_EACH (step, &returns)
		flow_graph_add(&tree->flow, *step, next_step(tree));
	return true;
}

static bool expand_place(struct expansion *e, uint32_t index, uint16_t bci, struct place *place,
			 id_list *returns)
{
	struct inline_tree *tree = e->tree;
	enum bytecode_kind kind = place->kind;
	struct inlined_step step = { index, bci };

	place->entry = next_step(tree);
	tree->methods.items[index].has_loop |= place->loop_end != 0;
	if (place->loop_end)
		flow_graph_add(&tree->flow, add_step(tree, step), place->entry + 1);
	step.works = kind != BYTECODE_MOVE && kind != BYTECODE_GOTO && kind != BYTECODE_RETURN &&
		     !bytecode_is_call(kind);
	step.may_loop = kind == BYTECODE_NEW_ARRAY;
	place->step = add_step(tree, step);
	if (bytecode_is_call(kind))
		return expand_call(e, index, bci, place);
	if (kind == BYTECODE_RETURN)
		VEC_PUSH(returns, place->step);
	else if (kind != BYTECODE_GOTO && kind != BYTECODE_SWITCH && kind != BYTECODE_THROW)
		flow_graph_add(&tree->flow, place->step, next_step(tree));
	return true;
}

static bool read_places(struct cursor *c, struct place *places, struct flow_graph *jumps)
{
	while (cursor_left(c) && !c->problem) {
		struct place *place = &places[c->pos];

		place->is_start = true;
		place->kind = (uint8_t)bytecode_next(c, jumps, &place->operand);
	}
	VEC_EACH (jump, &jumps->edges) {
		uint32_t from = jump->ends[0], to = jump->ends[1];

		if (to >= c->size || !places[to].is_start)
			return false;
		if (to <= from)
			places[to].loop_end = from + 1;
	}
	return !c->problem;
}

static void place_safepoint(struct inline_tree *tree, struct safepoint *safepoint,
			    const struct place *place)
{
	if (!place->is_start)
		return;
	/* A trap at the head of a loop is for a check that was moved in front of it. */
	safepoint->step = safepoint->kind == SAFEPOINT_TRAP || safepoint->bci < 0 ? place->entry :
										    place->step;
	if (safepoint->kind == SAFEPOINT_JAVA_CALL && bytecode_is_call(place->kind))
		safepoint->step = place->step + 1;
	if (safepoint->kind == SAFEPOINT_INLINE)
		tree->steps.items[place->step].polls = true;
}

#define EACH_SAFEPOINT(at, tree, index) \
	for (uint32_t at = (tree)->methods.items[index].last_safepoint; at != NOWHERE; \
	     at = (tree)->safepoints.items[at].previous)

/* Appends the steps at which it returns to @returns. */
static bool expand_method(struct expansion *e, uint32_t index, id_list *returns)
{
	struct inline_tree *tree = e->tree;
	SCOPED(buffer_deinit) struct buffer code = { 0 };
	SCOPED(flow_graph_deinit) struct flow_graph jumps = { 0 };
	uint64_t address;
	uint32_t size = code_size_of(e->jvm, tree->methods.items[index].method, &address);

	if (tree->methods.items[index].is_open || !size) {
		VEC_PUSH(returns, add_step(tree, (struct inlined_step){ index, .works = true,
									.may_loop = true }));
		return true;
	}
	if (tree->steps.count > MAX_STEPS ||
	    !jvm_read_buffer(&e->jvm->memory, address, size, &code))
		return false;

	SCOPED(mem_drop) struct place *places = mem_alloc(size, sizeof(*places));
	struct cursor c = cursor_over(code.data, size);

	if (!read_places(&c, places, &jumps))
		return false;
	EACH_SAFEPOINT(i, tree, index)
	{
		const struct safepoint *safepoint = &tree->safepoints.items[i];

		if (safepoint->bci >= (int32_t)size)
			return false;
		places[MAX(safepoint->bci, 0)].has_java_call |= safepoint->kind ==
								SAFEPOINT_JAVA_CALL;
	}
	for (uint32_t bci = 0; bci < size; bci++)
		if (places[bci].is_start &&
		    !expand_place(e, index, (uint16_t)bci, &places[bci], returns))
			return false;
	VEC_EACH (jump, &jumps.edges) {
		const struct place *from = &places[jump->ends[0]], *to = &places[jump->ends[1]];

		flow_graph_add(&tree->flow, from->step, to <= from ? to->step : to->entry);
	}
	for (const struct place *head = places; head < places + size; head++)
		if (head->loop_end)
			VEC_PUSH(
				&tree->loops,
				(struct step_range){ head->step, places[head->loop_end - 1].step });
	EACH_SAFEPOINT(i, tree, index)
	place_safepoint(tree, &tree->safepoints.items[i],
			&places[MAX(tree->safepoints.items[i].bci, 0)]);
	return true;
}

static int compare_sizes(const void *left, const void *right)
{
	const struct step_range *a = left, *b = right;

	return COMPARE(a->last - a->first, b->last - b->first);
}

bool inline_tree_expand(struct inline_tree *tree, struct jvm *jvm, const struct blob *blob)
{
	struct expansion e = { tree, jvm };
	SCOPED(id_list_deinit) id_list returns = { 0 };

	referenced_init(&e.referenced, jvm, blob);

	bool is_whole = expand_method(&e, add_method(tree, NOWHERE, 0, nmethod_method(jvm, blob)),
				      &returns);

	referenced_deinit(&e.referenced);
	flow_graph_finish(&tree->flow, tree->steps.count);
	VEC_SORT(&tree->loops, compare_sizes);
	return is_whole;
}
