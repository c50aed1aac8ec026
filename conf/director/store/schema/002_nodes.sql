-- Each node that has joined. Keys and the token are SHA-256 digests; times are in ms.
CREATE TABLE nodes (
	name TEXT PRIMARY KEY,
	key TEXT NOT NULL,          -- '' once it is revoked
	token TEXT NOT NULL,        -- until the first session, so that a join can be repeated
	session TEXT NOT NULL,      -- random, or '' if it has none
	subnet_first BIGINT NOT NULL,
	subnet_last BIGINT NOT NULL,
	heard BIGINT NOT NULL,
	lease_end BIGINT NOT NULL,
	barred BIGINT NOT NULL      -- until then, an earlier holder of the name may have a lease
);
CREATE INDEX nodes_by_session ON nodes (session);
CREATE INDEX nodes_by_token ON nodes (token);

CREATE TABLE directives (
	node TEXT NOT NULL,
	kind BIGINT NOT NULL,
	name TEXT NOT NULL,
	revision BIGINT NOT NULL,
	written BIGINT NOT NULL,    -- the store's revision when it was put or withdrawn
	answered BIGINT NOT NULL,   -- and when the node last changed its outcome or report
	state BIGINT NOT NULL,
	applied BIGINT NOT NULL,
	removed BIGINT NOT NULL,    -- a time, or 0
	grants TEXT NOT NULL,       -- TENANT/WORKLOAD, or ''
	note TEXT NOT NULL,
	why TEXT NOT NULL,
	report TEXT NOT NULL,
	PRIMARY KEY (node, kind, name)
);
CREATE INDEX directives_by_written ON directives (written);
CREATE INDEX directives_by_answered ON directives (answered);

-- Apart, so that an outcome does not rewrite a bundle.
CREATE TABLE directive_bodies (
	node TEXT NOT NULL,
	kind BIGINT NOT NULL,
	name TEXT NOT NULL,
	body BLOB NOT NULL,
	PRIMARY KEY (node, kind, name)
);
