-- From stored format 1 to 2, where a claim's digest covers the skill. A claim with a digest of zeros
-- says that some claims are still of the earlier kind, and expires with the last of them.
INSERT INTO claims (serial, digest, task, secret, expires)
SELECT max(max(serial), (SELECT serial FROM claims_filed)) + 1, zeroblob(32), 0, zeroblob(16), max(expires)
FROM claims HAVING count(*) > 0;
