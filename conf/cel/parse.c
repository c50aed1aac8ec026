/* CEL's grammar, by recursive descent. Each function returns NULL once the source is refused. */
#include "conf/cel/tree.h"

struct parser {
	struct cel_compiler *compiler;
	struct cel_lexer lexer;
	struct cel_token token; /* the next */
	uint32_t depth;
};

enum level {
	LEVEL_OR,
	LEVEL_AND,
	LEVEL_RELATION,
	LEVEL_SUM,
	LEVEL_PRODUCT
};

static const struct binary {
	const char *symbol, *function;
	enum level level;
} binaries[] = {
	{ "||", "_||_", LEVEL_OR },
	{ "&&", "_&&_", LEVEL_AND },
	{ "==", "_==_", LEVEL_RELATION },
	{ "!=", "_!=_", LEVEL_RELATION },
	{ "<", "_<_", LEVEL_RELATION },
	{ "<=", "_<=_", LEVEL_RELATION },
	{ ">", "_>_", LEVEL_RELATION },
	{ ">=", "_>=_", LEVEL_RELATION },
	{ "in", "_ in _", LEVEL_RELATION },
	{ "+", "_+_", LEVEL_SUM },
	{ "-", "_-_", LEVEL_SUM },
	{ "*", "_*_", LEVEL_PRODUCT },
	{ "/", "_/_", LEVEL_PRODUCT },
	{ "%", "_%_", LEVEL_PRODUCT },
};

static const char *const reserved[] = { "as", "break", "const", "continue", "else", "for",
	"function", "if", "import", "let", "loop", "namespace", "package", "return", "var", "void",
	"while" };

static struct cel_node *parse_expression(struct parser *parser);

static struct cel_token
advance(struct parser *parser)
{
	const struct cel_token token = parser->token;

	parser->token = cel_lex(&parser->lexer);
	return token;
}

static bool
sees(const struct parser *parser, const char *symbol)
{
	return parser->token.kind == CEL_TOKEN_SYMBOL &&
	    slice_equal(parser->token.text, slice_of(symbol));
}

static bool
take(struct parser *parser, const char *symbol)
{
	if (!sees(parser, symbol))
		return false;
	advance(parser);
	return true;
}

static struct cel_node *
unexpected(struct parser *parser, const char *wanted)
{
	const struct cel_token *token = &parser->token;

	if (token->kind == CEL_TOKEN_BAD)
		cel_refuse(parser->compiler, token->place, "%s", token->value.error.message);
	else if (token->kind == CEL_TOKEN_END)
		cel_refuse(
		    parser->compiler, token->place, "expected %s, but the expression ends", wanted);
	else
		cel_refuse(parser->compiler, token->place, "expected %s, not \"%.*s\"", wanted,
		    CEL_EXCERPT(token->text));
	return NULL;
}

static struct cel_node *
refuse(struct parser *parser, struct cel_place place, const char *why)
{
	cel_refuse(parser->compiler, place, "%s", why);
	return NULL;
}

static struct cel_node *
too_deep(struct parser *parser, struct cel_place place)
{
	cel_refuse(parser->compiler, place, "the expression nests deeper than the limit of %d",
	    CEL_DEPTH_MAX);
	return NULL;
}

static struct cel_node *
new_node(struct parser *parser, enum cel_node_kind kind, struct cel_place place, struct slice name)
{
	struct cel_node *node = arena_array(&parser->compiler->store->arena, 1, sizeof(*node));

	*node = (struct cel_node){ .kind = kind, .place = place, .name = name };
	return node;
}

/* Returns the parent. Either may be NULL. */
static struct cel_node *
adopt(struct parser *parser, struct cel_node *parent, struct cel_node *child)
{
	if (parent == NULL || child == NULL)
		return NULL;
	if (child->height >= CEL_DEPTH_MAX)
		return too_deep(parser, parent->place);
	if (child->height >= parent->height)
		parent->height = child->height + 1;
	ARENA_APPEND(&parser->compiler->store->arena, parent->children, parent->count, child);
	return parent;
}

/* Adds the next expression to the parent, which may be NULL. */
static struct cel_node *
parse_child(struct parser *parser, struct cel_node *parent)
{
	return parent != NULL ? adopt(parser, parent, parse_expression(parser)) : NULL;
}

/* Takes the symbol that must follow the node, and returns the node. */
static struct cel_node *
expect(struct parser *parser, struct cel_node *node, const char *symbol, const char *wanted)
{
	return node == NULL || take(parser, symbol) ? node : unexpected(parser, wanted);
}

static struct cel_node *
parse_arguments(struct parser *parser, struct cel_node *call)
{
	if (take(parser, ")"))
		return call;
	do
		call = parse_child(parser, call);
	while (call != NULL && take(parser, ","));
	return expect(parser, call, ")", "\",\" or \")\"");
}

static struct cel_node *
parse_container(struct parser *parser, enum cel_node_kind kind)
{
	struct cel_node *node = new_node(parser, kind, advance(parser).place, SLICE(""));
	const bool map = kind == CEL_NODE_MAP;
	const char *end = map ? "}" : "]";

	/* The grammar allows a comma alone. */
	if (take(parser, ","))
		return expect(parser, node, end, map ? "\"}\"" : "\"]\"");
	while (!sees(parser, end)) {
		const bool omissible = take(parser, "?");

		if (map)
			node = expect(parser, parse_child(parser, node), ":", "\":\"");
		if ((node = parse_child(parser, node)) == NULL)
			return NULL;
		node->children[node->count - 1]->omissible = omissible;
		if (!take(parser, ","))
			break;
	}
	return expect(parser, node, end, map ? "\",\" or \"}\"" : "\",\" or \"]\"");
}

static struct cel_node *
parse_literal(struct parser *parser, struct cel_place place, bool negative)
{
	struct cel_node *node = new_node(parser, CEL_NODE_LITERAL, place, SLICE(""));

	node->constant = true;
	node->value = advance(parser).value;
	if (node->value.kind == CEL_INT && node->value.natural > (uint64_t)INT64_MAX + negative)
		return refuse(parser, place, "the number is out of range for an int");
	if (negative && node->value.kind == CEL_INT)
		node->value.natural = -node->value.natural;
	else if (negative)
		node->value.real = -node->value.real;
	return node;
}

static struct cel_node *
expand_has(struct parser *parser, const struct cel_node *call)
{
	struct cel_node *field = call->children[0];

	if (field->kind != CEL_NODE_SELECT || field->optional)
		return refuse(parser, call->place,
		    "has() takes a field, as in has(a.b); for a key, write \"b\" in a");
	field->kind = CEL_NODE_HAS;
	return field;
}

static struct cel_node *
parse_name(struct parser *parser)
{
	const bool rooted = take(parser, ".");

	if (parser->token.kind != CEL_TOKEN_WORD)
		return unexpected(parser, rooted ? "a name" : "a value");

	const struct cel_token word = advance(parser);
	for (size_t i = 0; i < COUNT(reserved); i++) {
		if (slice_equal(word.text, slice_of(reserved[i]))) {
			cel_refuse(
			    parser->compiler, word.place, "\"%s\" is a reserved word", reserved[i]);
			return NULL;
		}
	}
	struct cel_node *node = new_node(parser, CEL_NODE_NAME, word.place, word.text);
	node->rooted = rooted;
	if (!take(parser, "("))
		return node;
	node->kind = CEL_NODE_CALL;
	if (parse_arguments(parser, node) == NULL)
		return NULL;
	if (node->count == 1 && slice_equal(node->name, SLICE("has")))
		return expand_has(parser, node);
	return node;
}

static struct cel_node *
parse_primary(struct parser *parser)
{
	if (parser->token.kind == CEL_TOKEN_LITERAL)
		return parse_literal(parser, parser->token.place, false);
	if (take(parser, "("))
		return expect(parser, parse_expression(parser), ")", "\")\"");
	if (sees(parser, "["))
		return parse_container(parser, CEL_NODE_LIST);
	if (sees(parser, "{"))
		return parse_container(parser, CEL_NODE_MAP);
	return parse_name(parser);
}

static struct cel_node *
parse_selection(struct parser *parser, struct cel_node *operand)
{
	const bool optional = take(parser, "?");
	const bool quoted = parser->token.kind == CEL_TOKEN_QUOTED;

	if (!quoted && parser->token.kind != CEL_TOKEN_WORD)
		return unexpected(parser, "a field's name");

	const struct cel_token field = advance(parser);
	struct cel_node *node =
	    new_node(parser, CEL_NODE_SELECT, field.place, quoted ? field.value.text : field.text);
	node->optional = optional;
	node->quoted = quoted;
	if (optional || quoted || !take(parser, "("))
		return adopt(parser, node, operand);
	node->kind = CEL_NODE_CALL;
	node->method = true;
	return parse_arguments(parser, adopt(parser, node, operand));
}

static struct cel_node *
parse_index(struct parser *parser, struct cel_node *operand)
{
	const struct cel_place place = advance(parser).place;
	const struct slice name = take(parser, "?") ? SLICE("_[?_]") : SLICE("_[_]");
	struct cel_node *node =
	    adopt(parser, new_node(parser, CEL_NODE_CALL, place, name), operand);

	return expect(parser, parse_child(parser, node), "]", "\"]\"");
}

static struct cel_node *
parse_suffixes(struct parser *parser, struct cel_node *node)
{
	while (node != NULL) {
		if (take(parser, "."))
			node = parse_selection(parser, node);
		else if (sees(parser, "["))
			node = parse_index(parser, node);
		else if (sees(parser, "{") &&
		    (node->kind == CEL_NODE_NAME || node->kind == CEL_NODE_SELECT))
			return refuse(parser, parser->token.place,
			    "there are no protocol buffer messages to construct");
		else
			break;
	}
	return node;
}

static struct cel_node *
parse_unary(struct parser *parser)
{
	const bool minus = sees(parser, "-");

	if (!minus && !sees(parser, "!"))
		return parse_suffixes(parser, parse_primary(parser));

	const struct cel_place place = advance(parser).place;
	if (minus && parser->token.kind == CEL_TOKEN_LITERAL &&
	    (parser->token.value.kind == CEL_INT || parser->token.value.kind == CEL_DOUBLE))
		return parse_suffixes(parser, parse_literal(parser, place, true));
	if (parser->depth++ > CEL_DEPTH_MAX)
		return too_deep(parser, place);

	struct cel_node *operand = parse_unary(parser);
	parser->depth--;
	return adopt(parser,
	    new_node(parser, CEL_NODE_CALL, place, minus ? SLICE("-_") : SLICE("!_")), operand);
}

static const struct binary *
next_binary(const struct parser *parser)
{
	for (size_t i = 0; i < COUNT(binaries); i++) {
		if (sees(parser, binaries[i].symbol))
			return &binaries[i];
	}
	return NULL;
}

/* A row of || or of && is one node, so that it may be of any length. */
static struct cel_node *
parse_binary(struct parser *parser, enum level lowest)
{
	struct cel_node *node = parse_unary(parser);
	const struct binary *binary;

	while (node != NULL && (binary = next_binary(parser)) != NULL && binary->level >= lowest) {
		const struct cel_place place = advance(parser).place;
		enum cel_node_kind kind = CEL_NODE_CALL;

		if (binary->level <= LEVEL_AND)
			kind = binary->level == LEVEL_OR ? CEL_NODE_OR : CEL_NODE_AND;
		if (kind == CEL_NODE_CALL || kind != node->kind)
			node = adopt(parser,
			    new_node(parser, kind, place, slice_of(binary->function)), node);
		node = adopt(parser, node, parse_binary(parser, binary->level + 1));
	}
	return node;
}

static struct cel_node *
parse_expression(struct parser *parser)
{
	if (parser->depth++ > CEL_DEPTH_MAX)
		return too_deep(parser, parser->token.place);

	struct cel_node *node = parse_binary(parser, LEVEL_OR);
	if (node != NULL && sees(parser, "?")) {
		const struct cel_place place = advance(parser).place;

		node =
		    adopt(parser, new_node(parser, CEL_NODE_CHOICE, place, SLICE("_?_:_")), node);
		node = adopt(parser, node, parse_binary(parser, LEVEL_OR));
		node = parse_child(parser, expect(parser, node, ":", "\":\""));
	}
	parser->depth--;
	return node;
}

struct cel_node *
cel_parse(struct cel_compiler *compiler, struct slice source)
{
	struct parser parser = { compiler, .lexer = { compiler->store, source, { 1, 1 } } };

	advance(&parser);

	struct cel_node *root = parse_expression(&parser);
	if (root != NULL && parser.token.kind != CEL_TOKEN_END)
		return unexpected(&parser, "an operator");
	return root;
}
