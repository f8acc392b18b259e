import pytest

from phigate.models.policy.functions.sql import sql


@pytest.mark.parametrize(
    ("source", "statements"),
    [
        ("SELECT * FROM Shop.Users JOIN b ON true WHERE id = ?", [("select", ["shop.users", "b"], True)]),
        (
            "select 'drop table a'; -- drop table b\n/* x */ DROP TABLE c, d;",
            [("select", [], False), ("drop", ["c", "d"], False)],
        ),
        ("WITH g AS (DELETE FROM t RETURNING *) SELECT * FROM g", [("select", ["t"], False), ("delete", ["t"], False)]),
        ("WITH t AS (SELECT * FROM t) SELECT * FROM t", [("select", ["t"], False)]),
        ("UPDATE t SET a = (SELECT 1 FROM u WHERE b)", [("update", ["t", "u"], False)]),
        ("DELETE FROM `t` WHERE 1 = 1", [("delete", ["t"], False)]),
        ("DELETE FROM t WHERE id = 7 OR true", [("delete", ["t"], False)]),
        ("DELETE FROM t WHERE 1 = 1 AND id = 7", [("delete", ["t"], True)]),
        ("EXPLAIN ANALYZE DELETE FROM t", [("delete", ["t"], False)]),
        ("SELECT * INTO copy FROM t", [("create", ["copy", "t"], False)]),
        ("BEGIN; TRUNCATE t; COMMIT", [("begin", [], False), ("truncate", ["t"], False), ("commit", [], False)]),
    ],
)
def test_statements_have_their_kind_tables_and_where(source, statements):
    assert [tuple(statement.values()) for statement in sql(source)["statements"]] == statements


def test_a_dialect_reads_its_own_syntax():
    assert sql("SELECT TOP 3 * FROM [t]", "MSSQL")["statements"][0]["tables"] == ["t"]
    with pytest.raises(ValueError, match="did you mean postgres"):
        sql("SELECT 1", "postgress")


@pytest.mark.parametrize(
    "source",
    [
        "SELEC * FROM t",
        "hello there",
        "SELECT 'unclosed",
        "DO $$ BEGIN DROP TABLE t; END $$",
        "SELECT 1 /*! ; DROP TABLE t */",
        "SELECT '\\''; DROP TABLE t; -- '",
        "SELECT 1 --1; DROP TABLE t",
        "SELECT " + "(" * 500 + "1" + ")" * 500,
        "SELECT " + "NOT " * 2000 + "a",
        "EXPLAIN " * 500 + "SELECT 1",
        "SELECT " + "1, " * 60_000 + "1",
        7,
    ],
    ids=lambda source: str(source)[:30],
)
def test_what_is_not_understood_for_certain_is_an_error(source):
    with pytest.raises(ValueError):
        sql(source)
