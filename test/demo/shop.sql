-- The demo's remote schema, for TiDB or MariaDB. CRC32 stands in for a seeded random number.

CREATE TABLE customers (
    id        INT PRIMARY KEY,
    name      VARCHAR(40) NOT NULL,
    country   CHAR(2) NOT NULL,
    joined    DATE NOT NULL
) COMMENT 'People who have an account';

CREATE TABLE orders (
    id          BIGINT PRIMARY KEY,
    customer_id INT NOT NULL,
    placed_at   DATETIME NOT NULL,
    status      ENUM('open', 'paid', 'shipped', 'returned') NOT NULL,
    sku         CHAR(9) NOT NULL,
    quantity    SMALLINT NOT NULL,
    unit_price  DECIMAL(8, 2) NOT NULL COMMENT 'Before discount',
    discount    DECIMAL(3, 2) NOT NULL,
    weight_kg   DOUBLE NOT NULL,
    deliver_by  DATE NOT NULL,
    address     VARCHAR(80) NOT NULL,
    note        TEXT
) COMMENT 'One row for each product ordered';

CREATE TABLE daily_sales (
    day     DATE,
    country CHAR(2),
    orders  INT NOT NULL,
    revenue DECIMAL(14, 2) NOT NULL,
    PRIMARY KEY (day, country)
);

CREATE TABLE monthly_report (
    month   DATE PRIMARY KEY,
    orders  INT NOT NULL,
    revenue DECIMAL(16, 2) NOT NULL
);

CREATE TABLE digits (d INT PRIMARY KEY);
INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
CREATE VIEW numbers AS
SELECT a.d + 10 * b.d + 100 * c.d + 1000 * d.d AS n FROM digits a, digits b, digits c, digits d;

INSERT INTO customers
SELECT n, CONCAT('Customer ', n), ELT(1 + CRC32(n) % 6, 'BR', 'CN', 'DE', 'IN', 'JP', 'US'),
       DATE '2020-01-01' + INTERVAL n % 1400 DAY
FROM numbers;

CREATE VIEW generated_orders AS
SELECT id, r % 10000 AS customer_id,
       TIMESTAMP '2024-01-01 00:00:00' + INTERVAL id MINUTE AS placed_at,
       ELT(1 + r % 7 % 4, 'shipped', 'paid', 'open', 'returned') AS status,
       CONCAT('SKU-', 10000 + r % 499) AS sku,
       1 + r % 9 AS quantity,
       (199 + r % 499 * 20) / 100 AS unit_price,
       r % 11 DIV 3 * 0.05 AS discount,
       r % 997 / 40 AS weight_kg,
       DATE '2024-01-04' + INTERVAL id DIV 1440 DAY AS deliver_by,
       CONCAT(1 + r % 211, ELT(1 + r % 3, ' Dock Road', ' Mill Lane', ' High Street')) AS address,
       IF(r % 13 = 0, 'Leave it with a neighbour', NULL) AS note
FROM (SELECT 10000 * block.n + line.n AS id, CRC32(10000 * block.n + line.n) AS r
      FROM numbers AS block, numbers AS line
      WHERE block.n < 30) AS seeds;

-- In parts, which stay within TiDB's default transaction size.
INSERT INTO orders SELECT * FROM generated_orders WHERE id < 100000;
INSERT INTO orders SELECT * FROM generated_orders WHERE id BETWEEN 100000 AND 199999;
INSERT INTO orders SELECT * FROM generated_orders WHERE id >= 200000;

DROP VIEW generated_orders, numbers;
DROP TABLE digits;

-- A new table reports no rows until the server's statistics catch up, a minute or so later.
ANALYZE TABLE customers, orders;
