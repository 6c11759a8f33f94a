-- A second account for one address, over which the second migration fails.
INSERT INTO customers VALUES ('Ada L.', 'ADA@example.org');
