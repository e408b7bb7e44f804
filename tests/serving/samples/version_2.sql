-- Version 2 of the run store, on top of a sample of version 1: the paused run's owner is kept.
ALTER TABLE rejoinder_runs ADD COLUMN kept_owner TEXT;
UPDATE rejoinder_runs SET owner = '7db3fed25ef7e0fabeb647be864ff44b3b71f28acfbe7dd1785f076e44bd5d3e', kept_owner = '["acme", 7, {"uuid": "00000000-0000-0000-0000-000000000007"}]' WHERE status = 'paused';
UPDATE rejoinder_version SET version = 2;
