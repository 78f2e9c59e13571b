"""Databases that are not in UTF-8, and collations that are not by bytes, against local twins."""

import json

import pytest

from harness.copies import Copy, Counts
from harness.database import fresh_database
from harness.outcomes import collect_warnings, fails
from harness.twins import add_twin, compare, on_twins, same_rows
from test_splits import CLUSTERED, parallel_scan, prefer_parallel, split_regions

WESTERN = ["a", "A", "a ", "ä", "Ä", "å", "b", "é", "e", "ÿ", "ß", "ss", "z", "_x", "10", "9", ""]
ICU = "LOCALE_PROVIDER icu ICU_LOCALE"

# Options of the database, the collation of its columns, and words that it can hold
LOCALES = {
    "latin1": ("ENCODING LATIN1 LOCALE 'C'", "", WESTERN),
    "latin1_swedish": (f"ENCODING LATIN1 LOCALE 'C' {ICU} 'sv'", "", WESTERN),
    # In these two, the order of bytes is not that of code points.
    "win1252": ("ENCODING WIN1252 LOCALE 'C'", "", [*WESTERN, "€", "œ", "Ÿ"]),
    "euc_jp": ("ENCODING EUC_JP LOCALE 'C'", "", ["a", "A", "b", "z", "あ", "ｱ", "亜", "一", "腕"]),
    "glibc": ("LOCALE 'en_US.UTF-8'", "", WESTERN),
    "turkish": (f"{ICU} 'tr'", "", [*WESTERN, "i", "I", "ı", "İ"]),
    "numeric_columns": ("", "locale = 'de-u-co-phonebk-kn'", WESTERN),
    "caseless_columns": ("", "locale = 'und-u-ks-level1', deterministic = false", WESTERN),
}

# They return no word from a group, which may show any of its equal ones.
QUERIES = [
    "SELECT id, word FROM t ORDER BY word, id LIMIT 9",
    "SELECT id FROM t WHERE word = 'a' ORDER BY id",
    "SELECT id FROM t WHERE word IN ('A', 'z', 'ss') ORDER BY id",
    "SELECT id FROM t WHERE word > 'b' ORDER BY id",
    "SELECT id FROM t WHERE word < (SELECT word FROM t WHERE id = 7) ORDER BY id",
    "SELECT id, word FROM t ORDER BY word COLLATE \"C\" DESC, id LIMIT 9",
    "SELECT min(word COLLATE \"C\"), max(word COLLATE \"C\"), count(DISTINCT word) FROM t",
    "SELECT min(id), count(*) FROM t GROUP BY word ORDER BY word",
    "SELECT min(id) FROM t GROUP BY upper(word) ORDER BY 1",
    "SELECT sum(length(word)), sum(octet_length(word)), count(DISTINCT lower(word)) FROM t",
    "SELECT min(word) < 'A', max(word) > 'z', count(DISTINCT word) FROM t",
    "SELECT count(*) FROM t WHERE word COLLATE \"default\" LIKE 'a%'",
    "SELECT count(*) FROM t WHERE word COLLATE \"default\" ILIKE 'A%'",
    "SELECT count(*) FROM t a JOIN t b USING (word)",
    "SELECT t.id FROM t JOIN twin.t AS own USING (word) WHERE own.id IN (1, 4) ORDER BY 1",
    "SELECT count(*) FROM (SELECT word FROM t EXCEPT SELECT word FROM t WHERE id = 1) rest",
    "SELECT id, rank() OVER (ORDER BY word), count(*) OVER (PARTITION BY word) FROM t ORDER BY id",
]

WRITES = [
    "INSERT INTO t SELECT id + 1000, word || word FROM twin.original",
    "INSERT INTO t SELECT id + 2000, word FROM twin.original WHERE id < 9",
    "INSERT INTO t SELECT min(id) + 3000, count(*) FROM t GROUP BY word",
    "UPDATE t SET word = word || '!' WHERE word = 'A'",
    "UPDATE t SET word = upper(word) WHERE word >= 'z'",
    "DELETE FROM t WHERE word < 'b'",
]


@pytest.fixture(params=LOCALES)
def words(request, postgres, remote):
    """A database whose table t holds each word many times, under a lax remote collation."""
    locale, collation, words = LOCALES[request.param]
    if (collation or ICU in locale) and not postgres.has_icu():
        pytest.skip("needs ICU")
    if request.param == "glibc":
        postgres.add_libc_locale("en_US.UTF-8")
    with fresh_database(postgres, remote, locale=locale) as db:
        db.create_table("t", "id INT PRIMARY KEY, word VARCHAR(9) COLLATE utf8mb4_general_ci,"
                        " KEY (word)", list(enumerate([*words, None] * 20, 1)))
        if collation:
            db.sql(f"CREATE COLLATION own (provider = icu, {collation});"
                   "ALTER FOREIGN TABLE t ALTER word TYPE varchar(9) COLLATE own")
        add_twin(db, "t")
        assert {word for word, in db.sql("SELECT word FROM twin.t")} == {*words, None}
        yield db


def test_queries_and_writes(words):
    db = words
    for query in QUERIES:
        compare(db, query, ordered=True)
    db.sql("CREATE TABLE twin.original AS TABLE twin.t")
    for write in WRITES:
        db.sql(write)
        on_twins(db, write)
        same_rows(db.stored(), db.sql("TABLE twin.t"))


def test_rows_are_found_by_a_latin1_key(latin1, path):
    db = latin1
    db.create_table("t", "k VARCHAR(3) PRIMARY KEY, e ENUM('süß', 'herb'), j JSON")
    db.copy("t", [("é", "süß", '{"ü": "\\u00ff"}'), ("è", "herb", None)])
    assert db.sql(f"UPDATE t SET k = 'ñ' WHERE k = 'é' AND {path} RETURNING k, e, j::jsonb") \
        == [("ñ", "süß", {"ü": "ÿ"})]
    assert db.count(f"DELETE FROM t WHERE k = 'è' AND {path}") == 1
    [(*texts, document)] = db.stored()
    assert (texts, json.loads(document)) == (["ñ", "süß"], {"ü": "ÿ"})


def test_a_latin1_copy_hashes_as_the_remote_table_does(latin1):
    copy = Copy(latin1, to_remote=False)
    copy.create("k VARCHAR(3) PRIMARY KEY, v TEXT", rows=60, values="chr(191 + n), chr(256 - n)")
    assert copy.sync() == Counts(inserted=60)
    latin1.remote_sql("UPDATE src SET v = 'ÿÿ' WHERE k = 'é'")
    assert copy.verify() == [({"k": "é"}, "different")]
    assert copy.sync() == Counts(updated=1)
    copy.assert_equal()


def test_latin1_sql_and_passwords_reach_the_server(latin1):
    db = latin1
    user = db.create_remote_user()
    db.remote_sql(f"ALTER USER {user.user} IDENTIFIED BY 'pässword'")
    db.sql(f"ALTER USER MAPPING FOR CURRENT_USER SERVER tidb"
           f" OPTIONS (SET username '{user.user}', SET password 'pässword')")
    assert db.sql("SELECT * FROM tidb_fdw_query('tidb', $$SELECT HEX('é'), 'ü'$$)"
                  " AS (hex text, u text)") == [("C3A9", "ü")]


def test_remote_errors_keep_what_latin1_can_spell(latin1):
    latin1.create_table("t", "k VARCHAR(9) PRIMARY KEY", [("crème",)])
    with fails("23505", "'crème'"):
        latin1.sql("INSERT INTO t VALUES ('crème')")
    latin1.remote_sql("CREATE TABLE u (v INT, UNIQUE KEY `é中é` (v))")
    latin1.import_tables("u")
    with fails("23505", r"é\?é"):
        latin1.sql("INSERT INTO u VALUES (1), (1)")


def test_import_passes_over_what_latin1_cannot_spell(latin1):
    db = latin1
    db.remote_sql("CREATE TABLE t (id INT PRIMARY KEY COMMENT 'clé 主键',"
                  " v VARCHAR(3) DEFAULT '中', w VARCHAR(3) DEFAULT 'é') COMMENT '表 à part'")
    db.remote_sql("CREATE TABLE `表` (id INT)")
    db.remote_sql("CREATE TABLE u (id INT, `名` INT)")
    warnings = collect_warnings(db.local)
    db.import_tables()
    assert sorted(each.split(",")[0] for each in warnings) == ['skipping "?"', 'skipping "u"']
    assert db.sql("SELECT ftrelid::regclass::text, obj_description(ftrelid),"
                  " col_description(ftrelid, 1) FROM pg_foreign_table") \
        == [("t", "? à part", "clé ??")]
    db.sql("INSERT INTO t (id) VALUES (1)")
    assert db.stored() == [(1, "中", "é")]


@pytest.mark.tidb_only
def test_ranges_may_have_bounds_that_latin1_cannot_spell(latin1):
    db = latin1
    keys = [f"{first}{n}" for first in "aé中文" for n in range(500)]
    db.create_table("t", f"k VARCHAR(9) PRIMARY KEY {CLUSTERED}, n INT",
                    [(key, n) for n, key in enumerate(keys)])
    split_regions(db, "t", ["é", "中", "文"])
    prefer_parallel(db)
    assert parallel_scan(db, "SELECT n FROM t")["Ranges"] >= 3
    assert sorted(db.sql("SELECT n FROM t")) == [(n,) for n in range(len(keys))]


def test_import_and_sync_match_names_in_any_case(db):
    db.remote_sql("CREATE TABLE `Заказы` (id INT PRIMARY KEY, `Имя` INT)")
    db.remote_sql("INSERT INTO `Заказы` VALUES (1, 2)")
    start = f"IMPORT FOREIGN SCHEMA {db.remote_name}"
    db.sql(f"{start} EXCEPT (заказы) FROM SERVER tidb INTO public")
    assert db.value("SELECT count(*) FROM pg_foreign_table") == 0
    db.sql(f"{start} LIMIT TO (заказы) FROM SERVER tidb INTO public")
    db.sql("CREATE TABLE kept (id int PRIMARY KEY, имя int)")
    db.sql("CALL tidb_fdw_sync('Заказы', 'kept')")
    assert db.sql("TABLE kept") == [(1, 2)]
