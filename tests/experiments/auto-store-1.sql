BEGIN TRANSACTION;
CREATE TABLE karmed_events (
            experiment INTEGER NOT NULL, seq BIGINT NOT NULL, time DOUBLE PRECISION NOT NULL,
            arm TEXT, probability DOUBLE PRECISION, token TEXT,
            decision BIGINT, reward DOUBLE PRECISION, change TEXT,
            PRIMARY KEY (experiment, seq)) WITHOUT ROWID;
INSERT INTO "karmed_events" VALUES(1,1,1.79907383986398887636e+09,'"a"',0.5,'35d30ce4290b0f58c2fbb05c',NULL,NULL,NULL);
INSERT INTO "karmed_events" VALUES(1,2,1.79907383986398887636e+09,'"a"',0.5,'bb48b9496229ebe56cf00278',NULL,NULL,NULL);
INSERT INTO "karmed_events" VALUES(1,3,1.79907383986398887636e+09,'"b"',0.5,'0f47c149f07f8e6809b6f18c',NULL,NULL,NULL);
INSERT INTO "karmed_events" VALUES(1,4,1.79907383986398887636e+09,'"b"',0.5,'5bf6dfa9d3a4c9ba14db1384',NULL,NULL,NULL);
INSERT INTO "karmed_events" VALUES(1,5,1.79907383986398887636e+09,'"b"',0.5,'349f14d44b1454b0fe4ba52b',NULL,NULL,NULL);
INSERT INTO "karmed_events" VALUES(1,6,1.79907383986398887636e+09,'"a"',0.5,'fb0ff97568289f1af846aa07',NULL,NULL,NULL);
INSERT INTO "karmed_events" VALUES(1,7,1.79907383986398887636e+09,'"a"',0.5,'87f3d75ac35bd291ea0d736e',NULL,NULL,NULL);
INSERT INTO "karmed_events" VALUES(1,8,1.79907383986398887636e+09,'"a"',0.5,'76e73119ed561df7e994d248',NULL,NULL,NULL);
INSERT INTO "karmed_events" VALUES(1,9,1.79907383986398887636e+09,'"a"',0.5,'e6ecd6b6586390af28035a4c',NULL,NULL,NULL);
INSERT INTO "karmed_events" VALUES(1,10,1.79907383986398887636e+09,'"b"',0.5,'ee1ad1d9aefc3fd79071eeae',NULL,NULL,NULL);
INSERT INTO "karmed_events" VALUES(1,11,1.79907383986398887636e+09,'"b"',0.5,'7d8829bc7eebb0c330c9e8b0',NULL,NULL,NULL);
INSERT INTO "karmed_events" VALUES(1,12,1.79907383986398887636e+09,'"b"',0.5,'e099f1aa58c8de3990274d52',NULL,NULL,NULL);
INSERT INTO "karmed_events" VALUES(1,13,1.7990738398663508892e+09,NULL,NULL,NULL,3,1.0,NULL);
INSERT INTO "karmed_events" VALUES(1,14,1.79907383986705923079e+09,NULL,NULL,NULL,4,1.0,NULL);
INSERT INTO "karmed_events" VALUES(1,15,1.7990738398675026893e+09,NULL,NULL,NULL,5,1.0,NULL);
INSERT INTO "karmed_events" VALUES(1,16,1.79907383986795711521e+09,NULL,NULL,NULL,10,1.0,NULL);
INSERT INTO "karmed_events" VALUES(1,17,1.79907383986847853665e+09,NULL,NULL,NULL,12,1.0,NULL);
INSERT INTO "karmed_events" VALUES(1,18,1.79907384107001733783e+09,'"a"',0.5,'ce4963f3618770c96e2ecfe3',NULL,NULL,NULL);
INSERT INTO "karmed_events" VALUES(1,19,1.79907384403898119927e+09,NULL,NULL,NULL,NULL,NULL,'{"policy": "Auto()"}');
CREATE TABLE karmed_experiments (
            id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE,
            definition TEXT NOT NULL, snapshot TEXT);
INSERT INTO "karmed_experiments" VALUES(1,'e','{"arms": ["a", "b"], "policy": "Uniform()", "default_reward": 0.0, "window": 1.0}','{"seq": 17, "time": 1799073841.0700173, "delays": [4.980039960016, 0.017344876965549115, 6.307525140453155e-05], "agent": {"format": "karmed.agent", "version": 1, "policy": "Auto()", "arms": ["a", "b"], "rewards": 12, "generator": {"key": 7292539691570318, "position": 0, "seeded": false}, "shared": {"world.weights.0": 0.21353754396891436, "world.weights.1": 0.19218382637597664, "world.weights.2": 0.17296574074241242, "world.weights.3": 0.15567174108291026, "world.weights.4": 0.140118950618582, "world.weights.5": 0.12552219721120422, "world.jumps": 0.0, "world.shaken": 0.0, "world.origin": 0.0, "world.tried": 2.0, "world.total": 0.8311380679691451, "world.squares": 0.6907904880274832, "world.say": 1.1111111111111112, "world.said": 0.09240279547663038, "world.second": 0.08316251592896733, "world.third": -0.9501860732765591, "world.level": 0.4787855031410852, "world.pooled": 0.11021369164943641, "world.spread": 0.34539524401374155, "world.drift": 0.000371681264922219, "world.latest.value": 0.8311380679691451, "world.latest.count": 6.0, "world.latest.variance": 0.17020989074338536, "world.latest.noise": 0.16632503185793468, "world.latest.stamp": 12.0, "world.latest.shaken": 0.0, "world.latest.recent": 0.8125, "world.latest.rise": 0.022437959860107437, "world.latest.fall": 0.47756204013989256, "world.latest.means.0": 0.8333333333333334, "world.latest.means.1": 0.8333316389059952, "world.latest.means.2": 0.8333163905993765, "world.latest.means.3": 0.8331640597932974, "world.latest.means.4": 0.8316558363020309, "world.latest.means.5": 0.817952715222476, "world.latest.variances.0": 0.16666666666666669, "world.latest.variances.1": 0.16666919442481035, "world.latest.variances.2": 0.1666919424811987, "world.latest.variances.3": 0.1669192482818744, "world.latest.variances.4": 0.16917498870925984, "world.latest.variances.5": 0.1901458265124, "mean": 0.41556903398457257, "trust": 0.0, "highest": 1.0, "ceiling": 1.1383843767711732, "horizon": 38.45781781215439, "opening": 1.4912676537206155, "width": 0.6749881003863535}, "state": {"value": [0.0, 0.8311380679691451], "count": [6.0, 6.0], "variance": [0.169089408329586, 0.17020989074338536], "noise": [0.0, 0.16632503185793468], "stamp": [9.0, 12.0], "shaken": [0.0, 0.0], "recent": [0.0, 0.8125], "rise": [0.0, 0.022437959860107437], "fall": [0.0, 0.47756204013989256], "means.0": [0.0, 0.8333333333333334], "means.1": [0.0, 0.8333316389059952], "means.2": [0.0, 0.8333163905993765], "means.3": [0.0, 0.8331640597932974], "means.4": [0.0, 0.8316558363020309], "means.5": [0.0, 0.817952715222476], "variances.0": [0.16666666666666669, 0.16666666666666669], "variances.1": [0.16666852776825464, 0.16666919442481035], "variances.2": [0.16668527682552675, 0.1666919424811987], "variances.3": [0.1668526826100251, 0.1669192482818744], "variances.4": [0.1685183179552248, 0.16917498870925984], "variances.5": [0.1843850230755111, 0.1901458265124]}}}');
CREATE TABLE karmed_schema (version INTEGER NOT NULL);
INSERT INTO "karmed_schema" VALUES(1);
CREATE UNIQUE INDEX karmed_rewards ON karmed_events (experiment, decision)
            WHERE decision IS NOT NULL;
COMMIT;
