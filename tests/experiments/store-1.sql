BEGIN TRANSACTION;
CREATE TABLE karmed_events (
            experiment INTEGER NOT NULL, seq BIGINT NOT NULL, time DOUBLE PRECISION NOT NULL,
            arm TEXT, probability DOUBLE PRECISION, token TEXT,
            decision BIGINT, reward DOUBLE PRECISION, change TEXT,
            PRIMARY KEY (experiment, seq)) WITHOUT ROWID;
INSERT INTO "karmed_events" VALUES(1,1,1.79887042828800392153e+09,'"a"',1.0,'4cbf5ff892c65e4dbc4cd86e',NULL,NULL,NULL);
INSERT INTO "karmed_events" VALUES(1,2,1.79887042828900957109e+09,NULL,NULL,NULL,1,1.0,NULL);
INSERT INTO "karmed_events" VALUES(1,3,1.79887043100800514223e+09,NULL,NULL,NULL,NULL,NULL,'{"policy": "UCB(c=1)"}');
INSERT INTO "karmed_events" VALUES(1,4,1.79887043157400488852e+09,'["b", 1]',1.0,'5c97c8c444bb5fcb257dfa97',NULL,NULL,NULL);
INSERT INTO "karmed_events" VALUES(1,5,1.79887043157400488852e+09,NULL,NULL,NULL,4,0.5,NULL);
INSERT INTO "karmed_events" VALUES(1,6,1.79887043157601642607e+09,'"a"',1.0,'07c217418c3970ae056accd7',NULL,NULL,NULL);
INSERT INTO "karmed_events" VALUES(1,7,1.79887043157601642607e+09,NULL,NULL,NULL,NULL,NULL,'{"add": "c"}');
CREATE TABLE karmed_experiments (
            id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE,
            definition TEXT NOT NULL, snapshot TEXT);
INSERT INTO "karmed_experiments" VALUES(1,'e','{"arms": ["a", ["b", 1]], "policy": "Greedy()", "default_reward": 0.0, "window": 1.0}','{"seq": 2, "time": 1798870428.2890096, "delays": [1.0, 0.0010056495666503906, 1.0113310509041185e-06], "agent": {"format": "karmed.agent", "version": 1, "policy": "UCB(c=1)", "arms": ["a", ["b", 1]], "rewards": 1, "generator": {"key": 5390754516680671, "position": 0, "seeded": false}, "shared": {}, "state": {"value": [1.0, 0.0], "count": [1.0, 0.0], "width": [1.0, "inf"]}}}');
CREATE TABLE karmed_schema (version INTEGER NOT NULL);
INSERT INTO "karmed_schema" VALUES(1);
CREATE UNIQUE INDEX karmed_rewards ON karmed_events (experiment, decision)
            WHERE decision IS NOT NULL;
COMMIT;
