BEGIN;
ALTER TABLE orders RENAME COLUMN price TO cents;
UPDATE orders SET cents = round(cents * 100);
COMMIT;
