/* Reading a director's objects, and "novactl get". The director says which kinds there are. */
#include <strings.h>

#include "conf/client/client.h"
#include "conf/yaml/word.h"
#include "privsep/log.h"

static json_t *
fetch_kinds(void)
{
	return call_query(
	    "{ kinds { name plural aliases scope columns { title path } } }", json_object());
}

static bool
is_called(const json_t *kind, const char *word)
{
	const json_t *alias;
	size_t index;

	json_array_foreach (json_object_get(kind, "aliases"), index, alias) {
		if (json_is_string(alias) && strcasecmp(json_string_value(alias), word) == 0)
			return true;
	}
	return strcasecmp(document_text(kind, "name"), word) == 0 ||
	    strcasecmp(document_text(kind, "plural"), word) == 0;
}

json_t *
resource_kind(const char *word)
{
	struct nearest nearest = { .wanted = word };
	json_t *kinds = fetch_kinds(), *kind;
	size_t index;

	json_array_foreach (kinds, index, kind) {
		if (is_called(kind, word)) {
			json_incref(kind);
			json_decref(kinds);
			return kind;
		}
		nearest_offer(&nearest, document_text(kind, "plural"));
	}
	log_fatal("there is no kind \"%s\"%s; \"novactl get kinds\" lists them", word,
	    nearest_advice(&nearest));
}

const char *
resource_split(const json_t *kind, char *word, const char **space)
{
	char *slash = word != NULL ? strrchr(word, '/') : NULL;
	const char *scope = document_text(kind, "scope");

	/* The director ignores what a kind does not need of a namespace, and would find another. */
	if (slash == NULL || slash == word || strcmp(scope, "CLUSTER") == 0 ||
	    (strcmp(scope, "ORGANIZATION") == 0 && slash != strchr(word, '/')))
		return word;
	*slash = '\0';
	if (*space != NULL && strcmp(*space, word) != 0)
		log_fatal("%s/%s is not in %s", word, slash + 1, *space);
	*space = word;
	return slash + 1;
}

json_t *
resource_list(const char *kind, const char *namespace, const char *name)
{
	json_t *documents = call_built(json_array()), *after = json_null();

	do {
		json_t *page = call_query(
		    "query($kind: String!, $namespace: String, $name: String, $after: String) { "
		    "resources(kind: $kind, namespace: $namespace, name: $name, after: $after) "
		    "{ items { document } next } }",
		    json_pack("{ss ss? ss? so}", "kind", kind, "namespace", namespace, "name", name,
		        "after", after));
		const json_t *item;
		size_t index;

		json_array_foreach (json_object_get(page, "items"), index, item) {
			json_array_append(documents, json_object_get(item, "document"));
		}
		after = json_incref(json_object_get(page, "next"));
		json_decref(page);
	} while (json_is_string(after));
	json_decref(after);
	return documents;
}

static json_t *
list_named(const char *kind, const char *namespace, const char *name)
{
	json_t *documents = resource_list(kind, namespace, name);

	if (name != NULL && json_array_size(documents) == 0)
		log_fatal("%s \"%s\" not found%s%s", kind, name, namespace != NULL ? " in " : "",
		    namespace != NULL ? namespace : "");
	return documents;
}

json_t *
resource_get(const char *kind, const char *namespace, const char *name)
{
	json_t *documents = list_named(kind, namespace, name);
	json_t *document = json_incref(json_array_get(documents, 0));

	json_decref(documents);
	return document;
}

void
resource_print_table(const json_t *kind, const json_t *documents)
{
	json_t *columns = call_built(json_pack("[{ssss}{ssss}]", "title", "NAMESPACE", "path",
	    "metadata.namespace", "title", "NAME", "path", "metadata.name"));
	const json_t *document;
	bool namespaced = false;
	size_t index;

	json_array_foreach (documents, index, document) {
		namespaced |=
		    document_text(json_object_get(document, "metadata"), "namespace")[0] != '\0';
	}
	if (!namespaced)
		json_array_remove(columns, 0);
	json_array_extend(columns, json_object_get(kind, "columns"));
	output_table(columns, documents);
	json_decref(columns);
}

static int
list_kinds(void)
{
	json_t *kinds = fetch_kinds();
	json_t *columns = call_built(json_pack("[{ssss}{ssss}{ssss}{ssss}]", "title", "KIND",
	    "path", "name", "title", "PLURAL", "path", "plural", "title", "SCOPE", "path", "scope",
	    "title", "ALIASES", "path", "aliases"));

	if (command_json)
		output_json(kinds);
	else
		output_table(columns, kinds);
	json_decref(columns);
	json_decref(kinds);
	return 0;
}

int
command_get(int argc, char **argv)
{
	static const struct option options[] = { { "namespace", required_argument, NULL, 'n' },
		{ "output", required_argument, NULL, 'o' }, COMMON_OPTIONS };
	const char *space = NULL;
	bool yaml = false;

	for (int option; (option = command_option(argc, argv, "n:o:", options)) != -1;) {
		if (option == 'n')
			space = optarg;
		else if (strcasecmp(optarg, "json") == 0)
			command_json = true;
		else if (!(yaml = strcasecmp(optarg, "yaml") == 0))
			return command_misused();
	}
	if (argc - optind < 1 || argc - optind > 2)
		return command_misused();
	if (argc - optind == 1 && strcasecmp(argv[optind], "kinds") == 0)
		return list_kinds();
	json_t *kind = resource_kind(argv[optind]);
	const char *name = resource_split(kind, argv[optind + 1], &space);
	json_t *documents = list_named(document_text(kind, "name"), space, name);

	for (size_t i = 0; yaml && i < json_array_size(documents); i++) {
		fputs(i > 0 ? "---\n" : "", stdout);
		output_yaml(json_array_get(documents, i));
	}
	if (!yaml && command_json)
		output_json(documents);
	else if (!yaml)
		resource_print_table(kind, documents);
	json_decref(documents);
	json_decref(kind);
	return 0;
}
