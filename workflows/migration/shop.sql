CREATE TABLE customers (name TEXT, email TEXT);
INSERT INTO customers VALUES ('Ada', 'ada@example.org'), ('Grace', 'Grace@Example.org');
CREATE TABLE orders (item TEXT, price REAL);
INSERT INTO orders VALUES ('teapot', 24.5), ('cup', 3.99);
