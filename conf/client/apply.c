/* "novactl apply" and "delete". Files go as text, so that the director's errors can name lines. */
#include <stdlib.h>

#include "conf/client/client.h"
#include "conf/novactl/files.h"
#include "conf/policy/read.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "privsep/text.h"

struct order {
	json_t *files; /* or NULL */
	const char *namespace;
	bool dry_run, force;
};

/* JSON cannot carry other bytes, so this one fault is found here. */
static void
require_utf8(const char *name, struct slice text)
{
	uint32_t character;

	for (size_t line = 1; text.length > 0; line += character == '\n') {
		const size_t length = text_decode(text, &character);

		if (length == 0 || character == 0)
			log_fatal("%s:%zu: this is not UTF-8; save the file as that", name, line);
		text = slice_after(text, length);
	}
}

static void
add_file(json_t *files, const char *path)
{
	const char *name = strcmp(path, "-") == 0 ? "stdin" : path;
	struct buffer contents = { 0 };

	if (files_read(path, POLICY_FILE_MAX, &contents) != 0)
		_Exit(1);
	const struct slice text = buffer_slice(&contents);

	require_utf8(name, text);
	json_array_append_new(
	    files, call_built(json_pack("{ss ss%}", "name", name, "text", text.data, text.length)));
	buffer_free(&contents);
}

static void
add_path(json_t *files, const char *path)
{
	struct arena arena = { 0 };
	const char **paths = &path;
	const int count = files_is_folder(path) ? files_list_yaml(&arena, path, &paths) : 1;

	if (count <= 0)
		log_fatal("%s: %s", path,
		    count < 0 ? strerror(-count) : "no file in it is named *.yaml or *.yml");
	for (int i = 0; i < count; i++)
		add_file(files, paths[i]);
	arena_free(&arena);
}

static struct order
read_order(int argc, char **argv, const struct option *options)
{
	struct order order = { 0 };

	for (int option; (option = command_option(argc, argv, "f:n:", options)) != -1;) {
		if (option == 'f' && order.files == NULL)
			order.files = call_built(json_array());
		if (option == 'f')
			add_path(order.files, optarg);
		order.namespace = option == 'n' ? optarg : order.namespace;
		order.dry_run |= option == 'D';
		order.force |= option == 'F';
		task_option(option);
	}
	return order;
}

static json_t *
apply_files(struct order order)
{
	return call_mutation(
	    "mutation($files: [FileInput!]!, $namespace: String, $dryRun: Boolean, "
	    "$clientToken: String) { apply(files: $files, namespace: $namespace, "
	    "dryRun: $dryRun, clientToken: $clientToken) " TASK_FIELDS " }",
	    json_pack("{so ss? sb}", "files", order.files, "namespace", order.namespace, "dryRun",
	        order.dry_run));
}

static json_t *
delete_files(struct order order)
{
	return call_mutation(
	    "mutation($files: [FileInput!]!, $namespace: String, $clientToken: String) { "
	    "deleteDocuments(files: $files, namespace: $namespace, "
	    "clientToken: $clientToken) " TASK_FIELDS " }",
	    json_pack("{so ss?}", "files", order.files, "namespace", order.namespace));
}

/* Each document becomes a file. */
static struct order
order_of(json_t *documents)
{
	const struct order order = { .files = call_built(json_array()) };
	const json_t *document;
	size_t index;

	json_array_foreach (documents, index, document) {
		char *text = json_dumps(document, 0);

		json_array_append_new(order.files,
		    call_built(json_pack("{ssss}", "name", CALL_NO_FILE, "text", text)));
		free(text);
	}
	json_decref(documents);
	return order;
}

json_t *
apply_documents(json_t *documents)
{
	return apply_files(order_of(documents));
}

json_t *
delete_documents(json_t *documents)
{
	return delete_files(order_of(documents));
}

json_t *
delete_object(const char *kind, const char *namespace, const char *name, bool force)
{
	return call_mutation(
	    "mutation($kind: String!, $name: String!, $namespace: String, $force: Boolean, "
	    "$clientToken: String) { delete(kind: $kind, name: $name, namespace: $namespace, "
	    "force: $force, clientToken: $clientToken) " TASK_FIELDS " }",
	    json_pack("{ss ss ss? sb}", "kind", kind, "name", name, "namespace", namespace, "force",
	        force));
}

/* clang-format off */
#define FILE_OPTIONS \
	{ "file", required_argument, NULL, 'f' }, { "namespace", required_argument, NULL, 'n' }, \
	TASK_OPTIONS, COMMON_OPTIONS
/* clang-format on */

int
command_apply_files(int argc, char **argv)
{
	static const struct option options[] = { { "dry-run", no_argument, NULL, 'D' },
		FILE_OPTIONS };
	const struct order order = read_order(argc, argv, options);

	if (order.files != NULL && optind == argc)
		return task_follow(apply_files(order));
	json_decref(order.files);
	return command_misused();
}

int
command_delete(int argc, char **argv)
{
	static const struct option options[] = { { "force", no_argument, NULL, 'F' },
		FILE_OPTIONS };
	const struct order order = read_order(argc, argv, options);
	int status = 0;

	if (order.files != NULL && optind == argc && !order.force)
		return task_follow(delete_files(order));
	if (order.files != NULL || argc - optind < 2) {
		json_decref(order.files);
		return command_misused();
	}
	json_t *kind = resource_kind(argv[optind]);

	for (int i = optind + 1; i < argc && status == 0; i++) {
		const char *space = order.namespace, *name = resource_split(kind, argv[i], &space);

		status = task_follow(
		    delete_object(document_text(kind, "name"), space, name, order.force));
	}
	json_decref(kind);
	return status;
}
