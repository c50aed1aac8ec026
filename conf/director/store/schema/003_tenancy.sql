-- Only the SHA-256 of a secret is kept. A token that a user made ends with its parent.
CREATE TABLE tokens (
	id TEXT PRIMARY KEY,
	digest TEXT NOT NULL UNIQUE,
	subject TEXT NOT NULL,
	parent TEXT NOT NULL,
	created BIGINT NOT NULL,
	expires BIGINT NOT NULL
);
CREATE INDEX tokens_by_subject ON tokens (subject);
CREATE INDEX tokens_by_expiry ON tokens (expires);

-- The first answer to each clientToken. "request" is a digest. "sealed" is 1 if it is encrypted.
CREATE TABLE replays (
	subject TEXT NOT NULL,
	client_token TEXT NOT NULL,
	request TEXT NOT NULL,
	created BIGINT NOT NULL,
	sealed BIGINT NOT NULL,
	answer BLOB NOT NULL,
	PRIMARY KEY (subject, client_token)
);
CREATE INDEX replays_by_age ON replays (created);

-- Who changed what.
CREATE TABLE records (
	namespace TEXT NOT NULL,
	name TEXT NOT NULL,
	created BIGINT NOT NULL,
	spec TEXT NOT NULL,
	PRIMARY KEY (namespace, name)
);
CREATE INDEX records_by_age ON records (created);
