-- Makes shop.db: sqlite3 shop.db < shop.sql
PRAGMA page_size = 512;
CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT NOT NULL, cents INTEGER NOT NULL);
CREATE TABLE sales (product INTEGER NOT NULL REFERENCES products, day TEXT NOT NULL, quantity INTEGER NOT NULL);
INSERT INTO products VALUES (1, 'Kettle', 3900), (2, 'Teapot', 2400), (3, 'Mug', 800);
INSERT INTO sales VALUES (1, '2026-03-02', 1), (3, '2026-03-02', 6), (2, '2026-03-03', 2), (3, '2026-03-05', 4), (1, '2026-03-06', 2);
