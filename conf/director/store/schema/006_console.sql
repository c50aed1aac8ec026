-- A ticket that has not been used. "digest" is the SHA-256 of its secret, and "token" the id of
-- the token that asked for it.
CREATE TABLE console_tickets (
	digest BLOB PRIMARY KEY,
	expires BIGINT NOT NULL,
	subject TEXT NOT NULL,
	token TEXT NOT NULL,
	pod_uid TEXT NOT NULL,
	logs BIGINT NOT NULL,
	command TEXT NOT NULL
);
CREATE INDEX console_tickets_by_subject ON console_tickets (subject);
