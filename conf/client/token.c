/* "novactl token". */
#include "conf/client/client.h"
#include "conf/novactl/novactl.h"

static int
create(const char *subject, uint64_t lifetime_ms)
{
	json_t *token = call_mutation(
	    "mutation($subject: String!, $lifetime: Int, $clientToken: String) { "
	    "createToken(subject: $subject, lifetimeSeconds: $lifetime, clientToken: $clientToken) "
	    "{ id subject expiresAt secret } }",
	    json_pack("{ss so?}", "subject", subject, "lifetime",
	        lifetime_ms > 0 ? json_integer((json_int_t)(lifetime_ms / 1000)) : NULL));

	if (command_json)
		output_json(token);
	else
		output_lines(stdout, "", document_text(token, "secret"));
	json_decref(token);
	return 0;
}

static int
list(const char *subject)
{
	json_t *tokens = call_query(
	    "query($subject: String) { tokens(subject: $subject) { id subject expiresAt } }",
	    json_pack("{ss?}", "subject", subject));
	json_t *columns = call_built(json_pack("[{ssss}{ssss}{ssss}]", "title", "ID", "path", "id",
	    "title", "SUBJECT", "path", "subject", "title", "EXPIRES", "path", "expiresAt"));

	if (command_json)
		output_json(tokens);
	else
		output_table(columns, tokens);
	json_decref(columns);
	json_decref(tokens);
	return 0;
}

int
command_token(int argc, char **argv)
{
	static const struct option options[] = { { "lifetime", required_argument, NULL, 'l' },
		COMMON_OPTIONS };
	uint64_t lifetime_ms = 0;

	while (command_option(argc, argv, "", options) != -1) {
		if (!command_read_duration("--lifetime", optarg, &lifetime_ms))
			return EXIT_USAGE;
	}
	const int count = argc - optind - 1;
	const char *verb = count >= 0 ? argv[optind] : "";

	if (strcmp(verb, "create") == 0 && count == 1)
		return create(argv[optind + 1], lifetime_ms);
	if (strcmp(verb, "list") == 0 && count <= 1 && lifetime_ms == 0)
		return list(argv[optind + 1]);
	if (strcmp(verb, "revoke") != 0 || count == 0 || lifetime_ms != 0)
		return command_misused();
	for (int i = optind + 1; i < argc; i++)
		json_decref(
		    call_mutation("mutation($id: ID!, $clientToken: String) { "
		                  "revokeToken(id: $id, clientToken: $clientToken) { id } }",
		        json_pack("{ss}", "id", argv[i])));
	return 0;
}
