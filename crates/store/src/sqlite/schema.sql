-- Stored format 1. Times are milliseconds since 1970, and states are the protocol's numbers.

-- One caller on one agent.
CREATE TABLE owners (
    id        INTEGER PRIMARY KEY,
    agent     TEXT NOT NULL,
    name      TEXT NOT NULL,
    anonymous INTEGER NOT NULL,
    UNIQUE (agent, name)
) STRICT;

-- A task's head. Keys rise with time, so a new row goes at the end.
CREATE TABLE tasks (
    key           INTEGER PRIMARY KEY,
    secret        BLOB NOT NULL,
    owner         INTEGER NOT NULL,
    context       TEXT NOT NULL,
    opens_context INTEGER NOT NULL,
    state         INTEGER NOT NULL,
    time          INTEGER NOT NULL,
    last          INTEGER NOT NULL,
    epoch         INTEGER NOT NULL,
    running       INTEGER NOT NULL,
    frozen        INTEGER NOT NULL,
    notes         BLOB NOT NULL,
    -- The log's first segment, if it is small. A quick task then costs one row and one index entry.
    packed        BLOB
) STRICT;

CREATE INDEX tasks_by_state ON tasks (owner, state, time);
CREATE INDEX tasks_by_context ON tasks (owner, context, time, state) WHERE NOT opens_context;
CREATE INDEX tasks_running ON tasks (key) WHERE running;
CREATE INDEX tasks_frozen ON tasks (time) WHERE frozen;

-- The rest of each log: the events numbered `first` to `last`, from one commit.
CREATE TABLE segments (
    task   INTEGER NOT NULL,
    first  INTEGER NOT NULL,
    last   INTEGER NOT NULL,
    events BLOB NOT NULL,
    UNIQUE (task, last)
) STRICT;

-- How many tasks an owner has in a state. There is no row for none.
CREATE TABLE tallies (
    owner INTEGER NOT NULL,
    state INTEGER NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (owner, state)
) STRICT, WITHOUT ROWID;

-- Idempotency keys. Each has the whole id of its task, which may be purged first, or else zeros.
CREATE TABLE claims (
    serial  INTEGER PRIMARY KEY,
    digest  BLOB NOT NULL,
    task    INTEGER NOT NULL,
    secret  BLOB NOT NULL,
    expires INTEGER NOT NULL
) STRICT;

CREATE INDEX claims_by_expiry ON claims (expires);

-- A digest's first four bytes, big-endian. It has all claims up to the serial in `claims_filed`.
CREATE TABLE claims_by_digest (
    prefix INTEGER NOT NULL,
    serial INTEGER NOT NULL,
    PRIMARY KEY (prefix, serial)
) STRICT, WITHOUT ROWID;

CREATE TABLE claims_filed (serial INTEGER NOT NULL) STRICT;
INSERT INTO claims_filed VALUES (0);

-- `cursor` is the last event that needs no sending. `state` is 0 idle, 1 due or 2 given up.
CREATE TABLE webhooks (
    serial        INTEGER PRIMARY KEY,
    task          INTEGER NOT NULL,
    id            TEXT NOT NULL,
    url           TEXT NOT NULL,
    settings      BLOB NOT NULL,
    cursor        INTEGER NOT NULL,
    state         INTEGER NOT NULL,
    failing_since INTEGER,
    failure       TEXT,
    UNIQUE (task, id)
) STRICT;

CREATE INDEX webhooks_due ON webhooks (serial) WHERE state = 1;
CREATE INDEX webhooks_failing ON webhooks (serial) WHERE failing_since IS NOT NULL;

-- What a caller has spent on a day since 1970, in billionths.
CREATE TABLE spending (
    day    INTEGER NOT NULL,
    caller TEXT NOT NULL,
    amount INTEGER NOT NULL,
    PRIMARY KEY (day, caller)
) STRICT, WITHOUT ROWID;

-- The audit trail: a row for each commit that has records. A place is a key like a task's, whose low
-- ten bits are the chain.
CREATE TABLE links (
    place     INTEGER PRIMARY KEY,
    number    INTEGER NOT NULL,
    previous  BLOB NOT NULL,
    digest    BLOB NOT NULL,
    key       TEXT NOT NULL,
    signature TEXT NOT NULL,
    records   BLOB NOT NULL
) STRICT;

-- Documents that outlast tasks, such as payments. `book` is the collection, and `open` says that an
-- operator should look at the document.
CREATE TABLE entries (
    key      TEXT PRIMARY KEY,
    book     TEXT NOT NULL,
    version  INTEGER NOT NULL,
    time     INTEGER NOT NULL,
    expires  INTEGER NOT NULL,
    open     INTEGER NOT NULL,
    document TEXT NOT NULL
) STRICT;

CREATE INDEX entries_by_time ON entries (book, time, key);
CREATE INDEX entries_open ON entries (book, time, key) WHERE open;
CREATE INDEX entries_by_expiry ON entries (expires);

-- The keyring, in a backup. A store that is opened moves it to keys.json.
CREATE TABLE keys (document BLOB NOT NULL) STRICT;

-- Written to after a failure, to learn whether there is room again.
CREATE TABLE probe (filler BLOB NOT NULL) STRICT;
