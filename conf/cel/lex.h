/* CEL's tokens. Private to conf/cel. */
#ifndef CONF_CEL_LEX_H
#define CONF_CEL_LEX_H

#include "conf/cel/value.h"

enum cel_token_kind {
	CEL_TOKEN_END,
	CEL_TOKEN_BAD,     /* the value is an error that says why */
	CEL_TOKEN_LITERAL, /* an int's value is its magnitude, which may be out of range */
	CEL_TOKEN_WORD,
	CEL_TOKEN_QUOTED, /* a field's name in backquotes; the value is the name */
	CEL_TOKEN_SYMBOL, /* an operator, "in" too, or punctuation */
};

struct cel_place {
	uint32_t line, column;
};

struct cel_token {
	enum cel_token_kind kind;
	struct slice text;
	struct cel_value value;
	struct cel_place place;
};

struct cel_lexer {
	struct cel_run *store; /* for the values of literals */
	struct slice rest;     /* a NUL follows it */
	struct cel_place place;
};

struct cel_token cel_lex(struct cel_lexer *lexer);
/* 16 or more for what is not one. */
uint32_t cel_hex_digit(char byte);

#endif
