BEGIN;
UPDATE customers SET email = lower(email);
CREATE UNIQUE INDEX one_per_email ON customers (email);
COMMIT;
