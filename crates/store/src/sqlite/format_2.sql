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
