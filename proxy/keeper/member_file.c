#include <openssl/err.h>
#include <openssl/pem.h>

#include "privsep/slice.h"
#include "proxy/keeper/member_file.h"

#define HEAD "nova-node 1\nspent "

const char *
member_file_read(struct slice text, struct member_file *file)
{
	static char no_passphrase[] = ""; /* or OpenSSL would ask a terminal for one */
	const size_t head = strlen(HEAD);

	*file = (struct member_file){ 0 };
	if (text.length < head + SIGN_DIGEST_SIZE || memcmp(text.data, HEAD, head) != 0)
		return "it is damaged, or from another version of novad";
	BIO *pem = BIO_new_mem_buf(text.data, (int)text.length);

	if (pem == NULL)
		return "out of memory";
	if (text.data[head + SIGN_DIGEST_SIZE - 1] == '\n')
		memcpy(file->spent, text.data + head, SIGN_DIGEST_SIZE - 1);
	file->key = PEM_read_bio_PrivateKey(pem, NULL, NULL, no_passphrase);
	file->certificate = PEM_read_bio_X509(pem, NULL, NULL, no_passphrase);
	BIO_free(pem);
	const bool sound = file->key != NULL &&
	    (file->certificate != NULL ? X509_check_private_key(file->certificate, file->key) == 1
	                               : file->spent[0] == '\0');

	ERR_clear_error();
	if (sound)
		return NULL;
	EVP_PKEY_free(file->key);
	X509_free(file->certificate);
	*file = (struct member_file){ 0 };
	return "it is damaged: it does not hold a key and then its certificate";
}

BIO *
member_file_write(const struct member_file *file)
{
	BIO *text = BIO_new(BIO_s_secmem());

	if (text != NULL && BIO_printf(text, HEAD "%s\n", file->spent) > 0 &&
	    PEM_write_bio_PrivateKey(text, file->key, NULL, NULL, 0, NULL, NULL) == 1 &&
	    (file->certificate == NULL || PEM_write_bio_X509(text, file->certificate) == 1))
		return text;
	BIO_free(text);
	return NULL;
}
