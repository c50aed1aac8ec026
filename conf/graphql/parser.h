/*
 * Tokens, and the grammar that requests and schemas share. After the first error every token is the
 * end, so the grammar needs no checks on its way out.
 */
#ifndef CONF_GRAPHQL_PARSER_H
#define CONF_GRAPHQL_PARSER_H

#include "conf/graphql/tree.h"

#define GRAPHQL_NAME_MAX 256

enum graphql_token {
	LEXEME_END,
	LEXEME_MARK, /* punctuation */
	LEXEME_NAME,
	LEXEME_INT,
	LEXEME_FLOAT,
	LEXEME_STRING,
};

/* Set the first five, zero the rest, and advance to the first token. */
struct graphql_parser {
	struct arena *arena;
	json_t *errors;
	struct slice rest;
	size_t tokens_left;
	bool reserves; /* no name that is defined may begin with "__" */

	struct graphql_place passed; /* lines and columns before the rest */
	uint32_t nesting;
	bool failed;

	enum graphql_token token;
	struct graphql_place place;
	const char *text;
};

/* lex.c */

void graphql_advance(struct graphql_parser *parser);
void graphql_refuse(struct graphql_parser *parser, struct graphql_place place, const char *format,
    ...) PRINTF_LIKE(3, 4);

/* parse.c. A word is punctuation or a keyword. */

bool graphql_at(const struct graphql_parser *parser, const char *word);
bool graphql_take(struct graphql_parser *parser, const char *word);
void graphql_expect(struct graphql_parser *parser, const char *word);
void graphql_expected(struct graphql_parser *parser, const char *what);
/* Takes the closing word, or says that there is more before it. */
bool graphql_until(struct graphql_parser *parser, const char *word);
const char *graphql_parse_name(struct graphql_parser *parser);
/* "@name". */
const char *graphql_parse_directive_name(struct graphql_parser *parser);
struct graphql_reference *graphql_parse_named_type(struct graphql_parser *parser);
struct graphql_reference *graphql_parse_type(struct graphql_parser *parser);
struct graphql_directive *graphql_parse_directives(struct graphql_parser *parser, bool constant);
/* ": Type = value @directives". */
void graphql_parse_input(struct graphql_parser *parser, struct graphql_field *field);

#endif
