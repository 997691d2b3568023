CREATE TABLE public.karmed_events (
    experiment integer NOT NULL,
    seq bigint NOT NULL,
    "time" double precision NOT NULL,
    arm text,
    probability double precision,
    token text,
    decision bigint,
    reward double precision,
    change text
);
CREATE TABLE public.karmed_experiments (
    id integer NOT NULL,
    name text NOT NULL,
    definition text NOT NULL,
    snapshot text
);
CREATE TABLE public.karmed_schema (
    version integer NOT NULL
);
INSERT INTO public.karmed_events VALUES
	(1, 1, 1798898461.614914, '"b"', 0.5, 'ea2117c242a6263f77d12acb', NULL, NULL, NULL),
	(1, 2, 1798898461.614914, '"b"', 0.5, '9abbe27f37462fc127df67fd', NULL, NULL, NULL),
	(1, 3, 1798898461.614914, '"a"', 0.5, 'b9d5b1b2476eb36339df3819', NULL, NULL, NULL),
	(1, 4, 1798898461.614914, '"b"', 0.5, 'd393d6fe8eb813ad0f14cbde', NULL, NULL, NULL),
	(1, 5, 1798898461.614914, '"a"', 0.5, '6b7307a60444ad53042634d0', NULL, NULL, NULL),
	(1, 6, 1798898461.614914, '"a"', 0.5, 'f7c9b840be1485055082f786', NULL, NULL, NULL),
	(1, 7, 1798898461.614914, '"b"', 0.5, '60ac624327ba72d17fed0fe6', NULL, NULL, NULL),
	(1, 8, 1798898461.614914, '"b"', 0.5, 'c62519d2cc984a780b91839c', NULL, NULL, NULL),
	(1, 9, 1798898461.614914, '"b"', 0.5, 'fad2c07d7badd4e2c979c56a', NULL, NULL, NULL),
	(1, 10, 1798898461.614914, '"a"', 0.5, '72e3c57aa2f13c43dc44160e', NULL, NULL, NULL),
	(1, 11, 1798898461.614914, '"a"', 0.5, '8ac05d326d7002845fd2f072', NULL, NULL, NULL),
	(1, 12, 1798898461.614914, '"b"', 0.5, 'adcf6dba44a4ec2fbd96b9bc', NULL, NULL, NULL),
	(1, 13, 1798898461.614914, '"b"', 0.5, '2c627d74cdc0e9c840e8ca06', NULL, NULL, NULL),
	(1, 14, 1798898461.614914, '"a"', 0.5, '368d768a95bfc5c27d2c0550', NULL, NULL, NULL),
	(1, 15, 1798898461.614914, '"a"', 0.5, '63902245100b073fde89ac8a', NULL, NULL, NULL),
	(1, 16, 1798898461.614914, '"b"', 0.5, '6d016955c083ac84b9731d6d', NULL, NULL, NULL),
	(1, 17, 1798898461.614914, '"a"', 0.5, 'a49ef85befec969a6fabc82b', NULL, NULL, NULL),
	(1, 18, 1798898461.614914, '"a"', 0.5, '55551539b6ee4af033ab45f0', NULL, NULL, NULL),
	(1, 19, 1798898461.614914, '"a"', 0.5, '84527a4577fdd50cfcbe5b30', NULL, NULL, NULL),
	(1, 20, 1798898461.614914, '"a"', 0.5, '672636ace8ca992f0c735d4b', NULL, NULL, NULL),
	(1, 21, 1798898461.614914, '"a"', 0.5, 'eac8c9e6462a7a6027870d67', NULL, NULL, NULL),
	(1, 22, 1798898461.614914, '"a"', 0.5, '783b7596895e0b03fe5d46c6', NULL, NULL, NULL),
	(1, 23, 1798898461.614914, '"b"', 0.5, 'e9a3889d56fc1c27a6b69323', NULL, NULL, NULL),
	(1, 24, 1798898461.614914, '"a"', 0.5, '6ccd8e54dcf35ddd97a15b7c', NULL, NULL, NULL),
	(1, 25, 1798898461.617389, NULL, NULL, NULL, 1, 1, NULL),
	(1, 26, 1798898461.617389, NULL, NULL, NULL, 3, 1, NULL),
	(1, 27, 1798898461.617389, NULL, NULL, NULL, 5, 1, NULL),
	(1, 28, 1798898461.617389, NULL, NULL, NULL, 7, 1, NULL),
	(1, 29, 1798898461.617389, NULL, NULL, NULL, 9, 1, NULL),
	(1, 30, 1798898461.617389, NULL, NULL, NULL, 11, 1, NULL),
	(1, 31, 1798898461.617389, NULL, NULL, NULL, 13, 1, NULL),
	(1, 32, 1798898461.617389, NULL, NULL, NULL, 15, 1, NULL),
	(1, 33, 1798898461.617389, NULL, NULL, NULL, 17, 1, NULL),
	(1, 34, 1798898461.617389, NULL, NULL, NULL, 19, 1, NULL),
	(1, 35, 1798898461.617389, NULL, NULL, NULL, 21, 1, NULL),
	(1, 36, 1798898461.617389, NULL, NULL, NULL, 23, 1, NULL),
	(1, 37, 1798898462.2187076, '"a"', 0.5, '46a872f679a0aa3ebb35f947', NULL, NULL, NULL),
	(1, 38, 1798898462.223252, NULL, NULL, NULL, NULL, NULL, '{"policy": "EpsilonGreedy(epsilon=0.5)"}');
INSERT INTO public.karmed_experiments VALUES
	(1, 'lost', '{"arms": ["a", "b"], "policy": "EpsilonGreedy(epsilon=1)", "default_reward": 0.0, "window": 0.5}', '{"seq": 36, "time": 1798898462.2187076, "delays": [11.868876052642483, 0.02937574441492119, 7.27056509903185e-05], "agent": {"format": "karmed.agent", "version": 1, "policy": "EpsilonGreedy(epsilon=0.5)", "arms": ["a", "b"], "rewards": 24, "generator": {"key": 8431902890432672, "position": 0, "seeded": false}, "shared": {}, "state": {"value": [0.0, 0.0], "count": [14.0, 10.0]}}}'),
	(2, 'empty', '{"arms": ["\u00e9", 2], "policy": "Greedy()", "default_reward": null, "window": 3600.0}', NULL);
INSERT INTO public.karmed_schema VALUES
	(1);
ALTER TABLE ONLY public.karmed_events
    ADD CONSTRAINT karmed_events_pkey PRIMARY KEY (experiment, seq);
ALTER TABLE ONLY public.karmed_experiments
    ADD CONSTRAINT karmed_experiments_name_key UNIQUE (name);
ALTER TABLE ONLY public.karmed_experiments
    ADD CONSTRAINT karmed_experiments_pkey PRIMARY KEY (id);
CREATE UNIQUE INDEX karmed_rewards ON public.karmed_events USING btree (experiment, decision) WHERE (decision IS NOT NULL);
