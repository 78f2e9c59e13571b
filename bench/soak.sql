-- The pgbench scripts of soak.py, each after its name and weight. A blank line ends one.

-- lookup 30
\set id random(0, :accounts - 1)
SELECT expect((SELECT branch FROM account WHERE id = :id), :id % :branches);

-- whole_query 4
SELECT expect(sum(total), :accounts * :balance)
FROM (SELECT branch, sum(balance) AS total FROM account GROUP BY branch) AS branches;

-- whole_join 6
\set branch random(0, :branches - 1)
SELECT expect(count(*), :accounts / :branches)
FROM account a JOIN account b USING (id) WHERE a.branch = :branch;

-- key_join 10
\set id random(0, :accounts - 50)
SELECT expect(count(note), 50)
FROM generate_series(:id, :id + 49) AS wanted (id) JOIN account USING (id);

-- scan 10
\set id random(0, :accounts - 200)
SELECT expect(count(md5(a::text)), 200) FROM account a WHERE id BETWEEN :id AND :id + 199;

-- cursor 5
\set id random(0, :accounts - 500)
BEGIN ISOLATION LEVEL REPEATABLE READ;
DECLARE abandoned CURSOR FOR SELECT * FROM account WHERE id BETWEEN :id AND :id + 499;
FETCH 20 FROM abandoned;
SELECT balance AS seen FROM account WHERE id = :id \gset
FETCH 20 FROM abandoned;
SELECT expect((SELECT balance FROM account WHERE id = :id), :seen);
COMMIT;

-- transfer 12
\set payer random(0, :accounts - 1)
\set payee random(0, :accounts - 1)
\set delta random(1, 100)
BEGIN;
UPDATE account SET balance = balance - :delta WHERE id = :payer;
UPDATE account SET balance = balance + :delta WHERE id = :payee;
INSERT INTO history VALUES (:payer, -:delta), (:payee, :delta);
COMMIT;

-- contended_transfer 6
\set payer random(0, 4)
\set payee random(5, 9)
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT balance - 1 AS rest FROM account WHERE id = :payer \gset
UPDATE account SET balance = :rest WHERE id = :payer;
UPDATE account SET balance = balance + 1, note = md5(note) WHERE id = :payee RETURNING *;
INSERT INTO history VALUES (:payer, -1), (:payee, 1);
COMMIT;

-- savepoint 6
\set id random(10, :accounts - 1)
BEGIN;
INSERT INTO history VALUES (:id, 0);
SAVEPOINT undone;
UPDATE account SET balance = balance + 1 WHERE id = :id;
ROLLBACK TO undone;
DO $$BEGIN INSERT INTO account VALUES (:id, 0, 1); EXCEPTION WHEN unique_violation THEN END$$;
COMMIT;

-- insert_select 5
\set branch random(0, :branches - 1)
BEGIN;
DELETE FROM report WHERE client = :client_id;
INSERT INTO report SELECT :client_id, id, balance FROM account WHERE branch = :branch;
SELECT expect(count(*), :accounts / :branches) FROM report WHERE client = :client_id;
COMMIT;

-- load 2
BEGIN;
INSERT INTO history SELECT n, 1 FROM generate_series(1, 300) AS n;
ROLLBACK;
