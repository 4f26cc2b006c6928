-- From stored format 1 to 2, where a claim's digest covers the skill. A claim with a digest of zeros
-- says that some claims are still of the earlier kind, and expires with the last of them.
INSERT INTO claims (serial, digest, task, secret, expires)
SELECT max(max(serial), (SELECT serial FROM claims_filed)) + 1, zeroblob(32), 0, zeroblob(16), max(expires)
FROM claims HAVING count(*) > 0;

-- An owner now has a row for each set of scopes that its tasks need. Format 1 recorded none, so its
-- tasks are marked, and the engine finds their scopes before it takes calls.
CREATE TABLE scoped_owners (
    id        INTEGER PRIMARY KEY,
    agent     TEXT NOT NULL,
    name      TEXT NOT NULL,
    anonymous INTEGER NOT NULL,
    scopes    TEXT NOT NULL,
    UNIQUE (agent, name, scopes)
) STRICT;
INSERT INTO scoped_owners SELECT id, agent, name, anonymous, '%unlisted' FROM owners;
DROP TABLE owners;
ALTER TABLE scoped_owners RENAME TO owners;

-- A row of `tallies` may now have a count of zero.

-- The bytes of each owner's tasks on all agents, and two totals. There is no row for none. The
-- migration counts the tasks that there are.
CREATE TABLE usage (
    name  TEXT PRIMARY KEY,
    bytes INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- `artifacts` is 1 if a segment has only artifacts' events, which a list may leave out. A large
-- segment has no `events`, and is the `size` bytes of an `object`. With a `size` and no `object`, the
-- `events` are a block of LZ4. SQLite keeps 0, 1 and NULL in a row's header, so reading these columns
-- walks the pages of `events` only if they are compressed.
ALTER TABLE segments ADD artifacts INTEGER NOT NULL DEFAULT 0;
ALTER TABLE segments ADD object INTEGER;
ALTER TABLE segments ADD size INTEGER;

-- The contents of large objects, in order of `number`. A piece stands for 512 KiB, or for the rest of
-- its object, and is a block of LZ4 if it is shorter than that.
CREATE TABLE pieces (
    object INTEGER NOT NULL,
    number INTEGER NOT NULL,
    bytes  BLOB NOT NULL,
    UNIQUE (object, number)
) STRICT;

-- The objects that no segment has: those being written, and those yet to be deleted. An erasure finds
-- them by the name of their owner.
CREATE TABLE loose_objects (
    object INTEGER PRIMARY KEY,
    owner  TEXT NOT NULL
) STRICT;
