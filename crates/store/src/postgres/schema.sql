-- Stored format 1. Times are milliseconds since 1970, and states are the protocol's numbers.
-- Callers' text is bytea, since text cannot hold a NUL, and is indexed by its digest, since an
-- index cannot hold a long one.

CREATE TABLE duta_format (version integer PRIMARY KEY);
INSERT INTO duta_format VALUES (0);

-- The keyring, in one row.
CREATE TABLE duta_keys (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    document bytea NOT NULL
);

-- A lease for each number that has been used. No replica has number 0, which holds imported work.
CREATE TABLE duta_replicas (
    number  smallint PRIMARY KEY,
    process bigint NOT NULL,
    expires timestamptz NOT NULL
);
INSERT INTO duta_replicas VALUES (0, 0, '-infinity');

-- Each replica's last batch, by which it learns of a commit whose answer was lost. It is apart from
-- the lease, so that a renewal never waits for a batch.
CREATE TABLE duta_marks (
    replica smallint PRIMARY KEY,
    process bigint NOT NULL,
    mark    bigint NOT NULL
);

CREATE TABLE duta_tasks (
    key       bigint PRIMARY KEY,
    time      bigint NOT NULL,
    last      bigint NOT NULL,
    epoch     integer NOT NULL,
    state     smallint NOT NULL,
    -- The replica that runs its turn, if one is running.
    runner    smallint,
    anonymous boolean NOT NULL,
    frozen    boolean NOT NULL,
    secret    bytea NOT NULL,
    -- The digest of its agent and owner.
    holder    bytea NOT NULL,
    agent     text NOT NULL,
    owner     bytea NOT NULL,
    context   bytea NOT NULL,
    -- The digest of its context, unless that was made for it.
    joined    bytea,
    notes     bytea NOT NULL,
    -- The log's first segment, if it is small.
    packed    bytea
);

CREATE INDEX duta_tasks_by_state ON duta_tasks (holder, state, time, key);
CREATE INDEX duta_tasks_by_context ON duta_tasks (holder, joined, time, key) WHERE joined IS NOT NULL;
CREATE INDEX duta_tasks_running ON duta_tasks (runner) WHERE runner IS NOT NULL;
CREATE INDEX duta_tasks_frozen ON duta_tasks (time) WHERE frozen;
CREATE INDEX duta_tasks_waiting ON duta_tasks (anonymous, time) WHERE state IN (6, 8) AND runner IS NULL;
CREATE INDEX duta_tasks_ended ON duta_tasks (anonymous, time) WHERE state IN (3, 4, 5, 7);

-- The rest of each log: the events numbered `first` to `last`, from one commit.
CREATE TABLE duta_segments (
    task   bigint NOT NULL,
    first  bigint NOT NULL,
    last   bigint NOT NULL,
    events bytea NOT NULL,
    PRIMARY KEY (task, last)
);

-- The sum over replicas is how many tasks a holder has in a state. Each replica adds to rows of its
-- own, so that none waits for another, and purging folds them into those of number 0.
CREATE TABLE duta_tallies (
    holder  bytea NOT NULL,
    state   smallint NOT NULL,
    replica smallint NOT NULL,
    count   bigint NOT NULL,
    PRIMARY KEY (holder, state, replica)
) WITH (fillfactor = 50);

-- Idempotency keys. Each has the whole id of its task, which may be purged first, or else zeros.
CREATE TABLE duta_claims (
    task    bigint NOT NULL,
    expires bigint NOT NULL,
    digest  bytea CONSTRAINT duta_claimed_once PRIMARY KEY,
    secret  bytea NOT NULL
);

CREATE INDEX duta_claims_by_expiry ON duta_claims (expires);

-- `cursor` is the last event that needs no sending. `state` is 0 idle, 1 due or 2 given up.
CREATE TABLE duta_webhooks (
    serial        bigint PRIMARY KEY,
    task          bigint NOT NULL REFERENCES duta_tasks ON DELETE CASCADE,
    cursor        bigint NOT NULL,
    failing_since bigint,
    state         smallint NOT NULL,
    -- The replica that sends it, while it is due.
    sender        smallint,
    id            bytea NOT NULL,
    url           bytea NOT NULL,
    settings      bytea NOT NULL,
    failure       bytea
);

CREATE INDEX duta_webhooks_by_task ON duta_webhooks (task);
CREATE INDEX duta_webhooks_due ON duta_webhooks (sender) WHERE sender IS NOT NULL;
CREATE INDEX duta_webhooks_failing ON duta_webhooks (serial) WHERE failing_since IS NOT NULL;

-- What a caller has spent on a day since 1970, in billionths.
CREATE TABLE duta_spending (
    day    bigint NOT NULL,
    amount bigint NOT NULL,
    digest bytea NOT NULL,
    caller bytea NOT NULL,
    PRIMARY KEY (day, digest)
);

-- The audit trail: a row for each commit that has records. A place is a key like a task's, whose low
-- ten bits are the chain: the number of the replica, or 0 for a lone server's and for commands.
CREATE TABLE duta_links (
    place     bigint PRIMARY KEY,
    number    bigint NOT NULL,
    previous  bytea NOT NULL,
    digest    bytea NOT NULL,
    key       text NOT NULL,
    signature text NOT NULL,
    records   bytea NOT NULL
);

CREATE UNIQUE INDEX duta_links_by_chain ON duta_links ((place & 1023), number);
-- Compressing would cost more than the rest of a commit.
ALTER TABLE duta_links ALTER records SET STORAGE EXTERNAL;

-- Documents that outlast tasks, such as payments. `book` is the collection, and `open` says that an
-- operator should look at the document.
CREATE TABLE duta_entries (
    time     bigint NOT NULL,
    expires  bigint NOT NULL,
    version  integer NOT NULL,
    open     boolean NOT NULL,
    key      text COLLATE "C" CONSTRAINT duta_entered_once PRIMARY KEY,
    book     text NOT NULL,
    document text NOT NULL
);

CREATE INDEX duta_entries_by_time ON duta_entries (book, time, key);
CREATE INDEX duta_entries_open ON duta_entries (book, time, key) WHERE open;
CREATE INDEX duta_entries_by_expiry ON duta_entries (expires);

-- No samples of content are to be kept, where an erasure would not reach them.
ALTER TABLE duta_tasks ALTER context SET STATISTICS 0, ALTER notes SET STATISTICS 0,
                       ALTER packed SET STATISTICS 0;
ALTER TABLE duta_segments ALTER events SET STATISTICS 0;
ALTER TABLE duta_webhooks ALTER id SET STATISTICS 0, ALTER url SET STATISTICS 0,
                          ALTER settings SET STATISTICS 0, ALTER failure SET STATISTICS 0;

-- Signals for running turns: a cancel has its task's owner and who asks, and a follow-up has neither.
-- They are not worth a sync, since whoever sends one does not count on it.
CREATE UNLOGGED TABLE duta_inbox (
    task    bigint NOT NULL,
    posted  timestamptz NOT NULL DEFAULT now(),
    replica smallint NOT NULL,
    owner   bytea,
    asker   bytea
);
