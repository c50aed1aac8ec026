/*
 * Messages between the jailed children. The monitor makes each channel and says who is at its
 * other end, so no message names its sender. An "id" is an endpoint's, from the table.
 */
#ifndef PROXY_CHILD_PEERS_H
#define PROXY_CHILD_PEERS_H

#define SECRET_MAX 16384
#define FETCH_FAILURE_SIZE 200 /* why a fetch failed, in words, with the NUL */
#define VAULT_PATH_SIZE 640    /* PREFIX/TENANT/PATH */
#define BUNDLE_ETAG_SIZE 256
#define PUSH_WHY_SIZE 512
#define DOWNLOAD_BODY_MAX ((size_t)4 << 20)
#define DOWNLOADS_MAX 8 /* at once */
#define CHAIN_MAX 8     /* certificates that a pod or a port presents */

enum peer_message {
	/*
	 * Engine to each of the others: on every change, and the ruleset then the table on
	 * a new channel. Serials rise across both, and across restarts of the engine.
	 */
	PEER_RULESET = 300, /* serial, sealed descriptor */
	PEER_TABLE,         /* serial, sealed descriptor */
	/*
	 * serial: all up to it is in force. Each of them tells the engine. The keeper also tells
	 * each worker, after the identities and secrets that follow from that serial.
	 */
	PEER_APPLIED,

	/* Engine to keeper, answered in order by PEER_CERTIFICATE. */
	PEER_EXPORT,      /* no fields: the trust bundle */
	PEER_ISSUE,       /* name, DER public key, lifetime in seconds: a caller outside */
	PEER_CERTIFICATE, /* errno, then PEM or the cause in words */

	/* Engine to dialer. */
	PEER_PROBE,  /* id, target port */
	PEER_PROBED, /* <- id, target port, whether the app accepted; also unasked, on a refusal */

	/* Engine to worker. */
	PEER_LEDGER,    /* column, descriptor: see ledger.h. First on a new channel */
	PEER_COLLECT,   /* serial: send every counter that has changed */
	PEER_SAMPLE,    /* <- metric, tenant, workload, direction, label, value */
	PEER_COLLECTED, /* <- serial */
	/*
	 * <- id, leaving. A DRAINING endpoint has no caller left in this worker; if it is leaving,
	 * no call of its own either. Sent again after every table while that holds.
	 */
	PEER_DRAINED,

	/*
	 * Keeper to worker: on a new channel and on each change, for the endpoints that it serves.
	 */
	PEER_TRUST,    /* DER certificate of the node's CA; comes first */
	PEER_IDENTITY, /* id, key serial, then each DER certificate, its own first */
	PEER_SECRET,   /* id, credential name, value; an empty value withdraws it */

	/* Worker to keeper, on the signer channel. */
	PEER_SIGN,      /* tag, id, key serial, digest; for an RSA key, the padded block */
	PEER_SIGNATURE, /* <- tag, signature (DER for ECDSA), empty if refused */

	/* Dialer to worker. Descriptors are non-blocking. */
	PEER_ACCEPTED, /* id, descriptor: a connection from that pod, unread */
	/*
	 * Worker to dialer. Each is answered once, by PEER_DIALLED, within the connect timeout.
	 * A workload goes by NAME.TENANT.nova; "address" is the replica, or zeros to ask DNS.
	 */
	PEER_DIAL,     /* tag, id of the caller, host, port, address */
	PEER_DIAL_POD, /* tag, id, target port */
	PEER_DIALLED,  /* <- tag, dial_result, reason, rule, address; a descriptor on DIAL_DONE */
	/* Who made this connection to a tls or tcp port? Each record is given out once. */
	PEER_IDENTIFY,   /* tag, source, its port, local address, its port; as address_key() */
	PEER_IDENTIFIED, /* <- tag, id of the caller, or 0 if the dialer did not make it */

	/* Worker to dialer, and answered as PEER_DIAL is. */
	PEER_DIAL_UDP, /* tag, id of the caller, host, port */
	PEER_PING,     /* tag, id of the caller, host, address of the replica or zeros */
	/*
	 * Fetcher to dialer, and answered so too: only for a host and port that the policy fetches.
	 */
	PEER_DIAL_FETCH, /* tag, host, port */

	/*
	 * Keeper to worker: id, credential name, why it has no value, in words for the audit log.
	 */
	PEER_SECRET_FAILED,
	/*
	 * Worker to keeper, on the same channel: id, credential name. A server refused its token.
	 */
	PEER_TOKEN_REFUSED,
	/* Keeper to fetcher, whose PEER_APPLIED says when it knows the credential. */
	PEER_FETCH_TOKEN, /* tag, tenant, credential name, client secret */
	PEER_TOKEN,       /* <- tag, why not or "", lifetime in seconds, token */

	/* Fetcher to worker: for each JWKS URL on a new channel, and after each try to fetch it. */
	PEER_KEYS, /* URL, why the last try failed or "", the JWKS still in force or nothing */
	/* Worker to fetcher: URL. A token named a key that the set lacks. Answered by PEER_KEYS. */
	PEER_KEYS_WANTED,
	/* Fetcher to engine: fetch_kind, whether it succeeded. */
	PEER_FETCHED,

	/* Keeper to worker: id, port, key serial, then each DER certificate; none withdraws it. */
	PEER_PORT_CERTIFICATE,
	/* Worker to keeper, on the signer channel. */
	PEER_MINT,   /* tag, id, host, port: a certificate to intercept that pod's call with */
	PEER_MINTED, /* <- tag, key serial, DER certificate, empty if refused */
	/* Engine to keeper, answered by PEER_CERTIFICATE. */
	PEER_EXPORT_POD, /* id: the CA that signs those certificates */
	/* Keeper to worker, after PEER_TRUST and on each change: workloads' roots, in DER. */
	PEER_BUNDLE,

	/* Dialer to worker, after an upgrade: no PEER_ACCEPTED follows. */
	PEER_RETIRED,

	/* Keeper to worker: id, why that pod has no certificate. A PEER_IDENTITY ends it. */
	PEER_NO_IDENTITY,
	/* Keeper to engine, under SPIRE or a director: id, why that pod has no SVID or "". */
	PEER_SVID,
	/* Keeper to fetcher. */
	PEER_CALL_VAULT,   /* tag, vault_call, Vault's URL, path, field, token or secret id */
	PEER_VAULT_ANSWER, /* <- tag, vault_outcome, why not or "", lease, renewable, value */
	/* Keeper to engine: for each supplier, whether it fails while what it gave serves on. */
	PEER_OUTAGES,

	/* Worker to dialer, and answered as PEER_DIAL is. */
	PEER_DIAL_AGENT, /* tag */

	/* Engine to fetcher: tag, ETag or "", a memory file for the policy bundle. */
	PEER_FETCH_BUNDLE,
	PEER_BUNDLE_FETCHED, /* <- tag, why not or "", whether it came, whether long polls, ETag */
	/* Fetcher to keeper. */
	PEER_BUNDLE_TOKEN_WANTED, /* tag */
	PEER_BUNDLE_TOKEN,        /* <- tag, why not or "", the bundle server's bearer token */

	/*
	 * Engine to syscall supervisor, in place of the ruleset and the table. It also answers
	 * PEER_COLLECT as a worker does.
	 */
	PEER_CATALOG, /* serial, sealed descriptor: catalog_put() for each file */
	/* the same: for each pod, id, CID, name, tenant, workload, image, confinement */
	PEER_ROSTER,

	/* Worker to observer: a struct observation with its target and detail, as bytes. */
	PEER_OBSERVED,
	PEER_OBSERVATIONS_LOST, /* the same way: how many it could not send */
	/*
	 * Observer to engine, when they change. It answers PEER_COLLECT as a worker does, and
	 * PEER_FLUSH in the same way, but only once its reports are written.
	 */
	PEER_SOURCE, /* event_source, state, why, then the growth of its events and each drop */
	PEER_RING_LOSSES, /* each count of a struct losses */
	PEER_FLUSH,       /* <- serial */

	/* Engine to fetcher, for http.get. */
	PEER_DOWNLOAD,        /* tag, URL, a memory file for the body */
	PEER_DOWNLOADED,      /* <- tag, why not or "", status */
	PEER_DOWNLOAD_CANCEL, /* tag */

	/* Engine to observer: bpf_reply's "ring", at each change and to each new observer. */
	PEER_RING,

	/*
	 * Engine to keeper: the names of the push's files, and a pipe. That gets one byte of errno,
	 * then PUSH_WHY_SIZE of the cause.
	 */
	PEER_CHECK_PUSH,
	/*
	 * Observer to keeper, on its signer channel: tag, 0, the serial of its view. The answer:
	 * tag, why not or "", key serial or 0, the roots and the chain as runs of DER. It has
	 * neither a cause nor a key while the keeper's view lags. The observer dials with
	 * PEER_DIAL_FETCH.
	 */
	PEER_UPLINK_IDENTITY,

	/*
	 * Between the liaison and the engine or the keeper: a frame of the director's session, as
	 * bytes, or with none as a sealed descriptor. The engine has directives and leases, and the
	 * keeper certificates. The liaison dials and gets its identity as the observer does, with
	 * no chain if it is to join.
	 */
	PEER_FRAME,
	/* Liaison to both, at each change: liaison_state, the director's address, why not or "". */
	PEER_SESSION,
	/* Engine to liaison: timeouts.connect and .handshake, then config_put_director(). */
	PEER_DIRECTORS,
	/* Keeper to liaison: the node has its certificate, so wait no longer. */
	PEER_ENROLLED,
	PEER_CONSOLE, /* liaison to engine: a placed pod, and a descriptor for its warden */
};

enum liaison_state {
	LIAISON_CONNECTING,
	LIAISON_JOINING,   /* it is connected with no certificate */
	LIAISON_GREETING,  /* it has one, and waits for the engine's SESSION_HELLO and the answer */
	LIAISON_CONNECTED, /* a snapshot begins */
	LIAISON_STATES,
};

enum supplier {
	SUPPLIER_SPIRE,
	SUPPLIER_VAULT,
	SUPPLIERS,
};

enum fetch_kind {
	FETCH_TOKEN,
	FETCH_KEYS,
	FETCH_VAULT,
	FETCH_BUNDLE,
	FETCH_FEED,
};

enum dial_result {
	DIAL_DONE,
	DIAL_DENIED,     /* by policy or the address guard */
	DIAL_UNRESOLVED, /* the name has no address */
	DIAL_FAILED,     /* refused or unreachable */
	DIAL_TIMED_OUT,
	DIAL_BUSY, /* out of descriptors, or too many dials at once */
	/* For PEER_PING only. */
	DIAL_ECHOED,  /* in place of DIAL_DONE, and with no descriptor */
	DIAL_LIMITED, /* over the rule's rate */
};

/*
 * A counter's sample is its growth since the last one; a gauge's is this worker's present value.
 * Direction is "egress" or "ingress". Strings that do not apply are empty.
 */
enum metric {
	METRIC_CONNECTIONS,        /* counter */
	METRIC_CONNECTIONS_OPEN,   /* gauge */
	METRIC_REQUESTS,           /* counter of decisions; the label is the verdict */
	METRIC_DENIALS,            /* counter; the label is the rule, or empty by default */
	METRIC_BYTES_IN,           /* counter, towards the workload */
	METRIC_BYTES_OUT,          /* counter, from the workload */
	METRIC_UPSTREAM_FAILURES,  /* counter */
	METRIC_HANDSHAKE_FAILURES, /* counter */
	METRIC_HANDSHAKES_OPEN,    /* gauge */
	METRIC_CAPPED,             /* counter of connections and streams over the pod's cap */
	METRIC_AUDIT_LOST,         /* counter for the node: lines that could not be written */
	METRIC_SYSCALL_DENIALS,    /* counter; the label is the call */
	METRIC_SYSCALL_QUESTIONS,  /* counter; the label is the verdict */
	METRIC_FINDINGS,           /* counter; the behavior for a direction, and then the policy */
	METRIC_FILTER_ERRORS,      /* counter; the policy for a direction, and then the filter */
	METRIC_COUNT,
};

#endif
