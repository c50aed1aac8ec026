#include <errno.h>

#include "conf/http/syntax.h"

#define B (SYNTAX_TEXT | SYNTAX_BLANK)
#define N (SYNTAX_TEXT | SYNTAX_TOKEN)
#define V (SYNTAX_TEXT | SYNTAX_TARGET)
#define K (V | SYNTAX_TOKEN)
#define L (K | SYNTAX_LABEL)
#define A (L | SYNTAX_ALPHANUMERIC)
#define H (A | SYNTAX_HEX)
#define D (H | SYNTAX_DIGIT)

/* clang-format off */
const uint8_t syntax_classes[256] = {
	0, 0, 0, 0, 0, 0, 0, 0, 0, B, 0, 0, 0, 0, 0, 0,
	0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
	B, K, V, N, K, K, K, K, V, V, K, K, V, L, K, V, /* ! " # $ % & ' ( ) * + , - . / */
	D, D, D, D, D, D, D, D, D, D, V, V, V, V, V, V, /* 0 1 2 3 4 5 6 7 8 9 : ; < = > ? */
	V, H, H, H, H, H, H, A, A, A, A, A, A, A, A, A, /* @ A B C D E F G H I J K L M N O */
	A, A, A, A, A, A, A, A, A, A, A, V, V, V, K, L, /* P Q R S T U V W X Y Z [ \ ] ^ _ */
	K, H, H, H, H, H, H, A, A, A, A, A, A, A, A, A, /* ` a b c d e f g h i j k l m n o */
	A, A, A, A, A, A, A, A, A, A, A, V, K, V, K, 0, /* p q r s t u v w x y z { | } ~ */
	V, V, V, V, V, V, V, V, V, V, V, V, V, V, V, V,
	V, V, V, V, V, V, V, V, V, V, V, V, V, V, V, V,
	V, V, V, V, V, V, V, V, V, V, V, V, V, V, V, V,
	V, V, V, V, V, V, V, V, V, V, V, V, V, V, V, V,
	V, V, V, V, V, V, V, V, V, V, V, V, V, V, V, V,
	V, V, V, V, V, V, V, V, V, V, V, V, V, V, V, V,
	V, V, V, V, V, V, V, V, V, V, V, V, V, V, V, V,
	V, V, V, V, V, V, V, V, V, V, V, V, V, V, V, V,
};
/* clang-format on */

bool
syntax_cut(struct slice *rest, char separator, struct slice *part)
{
	const char *found = rest->length > 0 ? memchr(rest->data, separator, rest->length) : NULL;

	*part = *rest;
	if (found == NULL) {
		rest->length = 0;
		return false;
	}
	part->length = (size_t)(found - rest->data);
	*rest = slice_after(*rest, part->length + 1);
	return true;
}

int
syntax_number(struct slice text, uint64_t most, uint64_t *number)
{
	*number = 0;
	if (text.length == 0 || !syntax_all(text, SYNTAX_DIGIT))
		return -EINVAL;
	for (size_t i = 0; i < text.length; i++) {
		if (__builtin_mul_overflow(*number, 10, number) ||
		    __builtin_add_overflow(*number, text.data[i] - '0', number) || *number > most)
			return -ERANGE;
	}
	return 0;
}
