BEGIN TRANSACTION;
CREATE TABLE mappings (source TEXT NOT NULL PRIMARY KEY, target TEXT NOT NULL, status INTEGER NOT NULL DEFAULT 308);
INSERT INTO "mappings" VALUES('/assets/a.png','http://127.0.0.1:15391/a.png',308);
INSERT INTO "mappings" VALUES('/old','/about/',308);
CREATE TABLE release_runner_format (version INTEGER NOT NULL);
INSERT INTO "release_runner_format" VALUES(1);
CREATE TABLE release_runner_written (source TEXT NOT NULL PRIMARY KEY, target TEXT NOT NULL, status INTEGER NOT NULL,
    site TEXT NOT NULL, release_id TEXT NOT NULL, from_site_path BOOLEAN NOT NULL);
INSERT INTO "release_runner_written" VALUES('/assets/a.png','http://127.0.0.1:15391/a.png',308,'127.0.0.1:15389','9c5cbbb44d00cb84cb2e4f15',1);
INSERT INTO "release_runner_written" VALUES('/old','/about/',308,'127.0.0.1:15389','9c5cbbb44d00cb84cb2e4f15',0);
COMMIT;
