-- A database in format 1. Every later release must read it: add files beside it, and never edit it.
PRAGMA application_id = 1347310668;
PRAGMA user_version = 1;
CREATE TABLE objects (revision INTEGER PRIMARY KEY, key TEXT NOT NULL, expires INTEGER NOT NULL, checksum INTEGER NOT NULL, data BLOB NOT NULL);
CREATE TABLE latest (revision INTEGER NOT NULL);
INSERT INTO objects VALUES (4, 'things/a/x', 0, 3193800716, x'6d61726b6572');
INSERT INTO latest VALUES (9);
