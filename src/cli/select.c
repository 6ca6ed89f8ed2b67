#include "cli/select.h"

#include "base/units.h"
#include "cli/process_view.h"

void selection_deinit(struct selection *selection)
{
	process_list_deinit(&selection->processes);
}

bool selection_is_given(const struct selection *selection)
{
	return selection->pid || selection->selector.name || selection->selector.container;
}

struct error *selection_take_words(struct selection *selection, const struct args *args)
{
	TRY(args_expect(args, 0, selection->pid ? 0 : 1, NULL));
	if (args->words.count &&
	    !units_parse_number(args->words.items[0], 1, INT32_MAX, &selection->pid))
		return usage_error(
			"'%s' is not a process id; a name goes after --name, and a command after --",
			args->words.items[0]);
	if (selection->pid && (selection->selector.name || selection->selector.container))
		return usage_error("give a process id, or --name and --container, not both");
	return NULL;
}

static struct error *with_list(struct error *err, const process_list *processes)
{
	struct buffer table = { 0 };

	process_view_table(&table, processes, 0, false);
	err->details = buffer_take(&table);
	return err;
}

static struct error *find_matches(struct selection *selection)
{
	const struct selector *selector = &selection->selector;
	struct target *target = NULL;
	struct process process;

	if (selection->pid) {
		TRY(target_open((pid_t)selection->pid, &target));
		process_init(&process, target);
		VEC_PUSH(&selection->processes, process);
		return NULL;
	}
	TRY(discover(selector, &selection->processes));
	if (selection->processes.count)
		return NULL;
	return error_create(ERROR_FAILED, "no managed process%s%s%s%s can be seen",
			    selector->name ? " called " : "", selector->name ?: "",
			    selector->container ? " in container " : "", selector->container ?: "");
}

struct error *selection_find(struct selection *selection, struct diagnosis *diagnosis)
{
	SCOPED(process_list_deinit) process_list all = { 0 };
	struct error *err = find_matches(selection);

	if (!err)
		return NULL;
	error_ignore(discover(&(struct selector){ 0 }, &all));
	if (all.count) {
		mem_replace(&err->message, mem_printf("%s; these can be seen:", err->message));
		return with_list(err, &all);
	}
	diagnose_visibility(diagnosis);
	return err;
}

struct error *selection_expect_one(const struct selection *selection)
{
	if (selection->processes.count == 1)
		return NULL;
	return with_list(
		error_create(ERROR_FAILED,
			     "%zu processes match; choose one with -p PID, --name or --container:",
			     selection->processes.count),
		&selection->processes);
}
