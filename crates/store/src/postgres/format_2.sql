-- From stored format 1 to 2, where a claim's digest covers the skill. A claim with a digest of zeros
-- says that some claims are still of the earlier kind. It lasts as long as one that an earlier
-- release takes in the moments before it sees the new format and stops: a day, and an hour to spare.
INSERT INTO duta_claims (task, expires, digest, secret)
SELECT 0, greatest(max(expires), (extract(epoch FROM now() + interval '25 hours') * 1000)::bigint),
       decode(repeat('00', 32), 'hex'), decode(repeat('00', 16), 'hex')
FROM duta_claims HAVING count(*) > 0;

-- The scopes that a task needs, whose digest now ends its holder. Format 1 recorded none, so its
-- tasks are marked, and the engine finds their scopes before it takes calls. This mark adds nothing
-- to a holder, so no row is written here.
ALTER TABLE duta_tasks ADD scopes text NOT NULL DEFAULT '%unlisted';
CREATE INDEX duta_tasks_unscoped ON duta_tasks (key)
WHERE strpos(scopes, '%un') > 0 AND NOT anonymous AND owner NOT IN ('local', 'front', 'console');

-- No samples of callers' names are to be kept either, where an erasure would not reach them.
ALTER TABLE duta_tasks ALTER owner SET STATISTICS 0;
ALTER TABLE duta_entries ALTER document SET STATISTICS 0;
ALTER TABLE duta_spending ALTER caller SET STATISTICS 0;
ALTER TABLE duta_links ALTER records SET STATISTICS 0;
ALTER TABLE duta_inbox ALTER owner SET STATISTICS 0, ALTER asker SET STATISTICS 0;

-- Whether a segment has only artifacts' events, which a list may leave out.
ALTER TABLE duta_segments ADD artifacts boolean NOT NULL DEFAULT false;

-- The sum over a name's rows is the bytes of that owner's tasks on all agents, or one of two totals.
-- Each replica adds to a row of its own. Any other change is a new row with no replica, which waits
-- for nobody, and purging folds the rows together. The migration counts the tasks that there are.
CREATE TABLE duta_usage (
    bytes   bigint NOT NULL,
    replica smallint,
    digest  bytea NOT NULL,
    name    bytea NOT NULL,
    CONSTRAINT duta_counted_once UNIQUE (digest, replica)
) WITH (fillfactor = 50);
ALTER TABLE duta_usage ALTER name SET STATISTICS 0, ALTER digest SET STATISTICS 0;
-- Logical replication can update a table only if it can identify the rows.
ALTER TABLE duta_usage REPLICA IDENTITY FULL;
