-- A project's usage on one UTC day: totals up to "since", in units times milliseconds, and the rates
-- from then on. Only a project's newest row has rates other than 0. Once a project is deleted,
-- its rows move to the cluster's namespace, and only "origin" tells whose they were.
CREATE TABLE ledger (
	namespace TEXT NOT NULL,
	name TEXT NOT NULL,
	origin TEXT NOT NULL,
	project TEXT NOT NULL,
	day BIGINT NOT NULL,
	since BIGINT NOT NULL,
	pods BIGINT NOT NULL,
	vcpu BIGINT NOT NULL,
	memory BIGINT NOT NULL,
	pod_ms BIGINT NOT NULL,
	vcpu_ms BIGINT NOT NULL,
	memory_ms BIGINT NOT NULL,
	PRIMARY KEY (project, day)
);
CREATE INDEX ledger_by_namespace ON ledger (namespace, name);
