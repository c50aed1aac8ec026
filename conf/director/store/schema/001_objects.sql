-- Each file here is a migration: applied once, in order, and never edited after a release.
-- Columns are BIGINT, TEXT (compared bytewise) or BLOB, in capitals. Tables have no foreign keys,
-- triggers or sequences, so that a backup can copy them in any order to either database.

-- One row, which every writer takes first. The change log is whole after the revision "horizon".
CREATE TABLE clock (revision BIGINT NOT NULL, horizon BIGINT NOT NULL);
INSERT INTO clock VALUES (0, 0);

CREATE TABLE facts (name TEXT PRIMARY KEY, value BLOB NOT NULL);

CREATE TABLE objects (
	kind TEXT NOT NULL,
	namespace TEXT NOT NULL,
	name TEXT NOT NULL,
	owner TEXT NOT NULL,
	uid TEXT NOT NULL UNIQUE,
	generation BIGINT NOT NULL,
	revision BIGINT NOT NULL,
	created BIGINT NOT NULL,
	updated BIGINT NOT NULL,
	labels TEXT NOT NULL,
	annotations TEXT NOT NULL,
	spec TEXT NOT NULL,
	status TEXT NOT NULL,
	PRIMARY KEY (kind, namespace, name)
);
CREATE INDEX objects_by_owner ON objects (owner, kind, namespace, name);
CREATE INDEX objects_by_namespace ON objects (namespace);

CREATE TABLE object_changes (
	revision BIGINT PRIMARY KEY,
	event BIGINT NOT NULL,
	kind TEXT NOT NULL,
	namespace TEXT NOT NULL,
	name TEXT NOT NULL,
	uid TEXT NOT NULL,
	owner TEXT NOT NULL,
	old_owner TEXT NOT NULL
);
