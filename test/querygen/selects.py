"""Random SELECTs whose rows do not depend on the plan.

Whatever picks among rows (LIMIT, row_number, a frame of ROWS) orders them totally. Whatever picks
among equal values (GROUP BY, DISTINCT, min) gets values that are shown alike, except in the
outermost list, where the comparison can allow for it.
"""

from dataclasses import dataclass, replace

from .expressions import KINDS, Expr, Expressions, canonical, common_form
from .tables import COLUMNS, LOCAL_TABLE
from .templates import COMPARE, FAILING

TABLES = {"a": 40, "b": 30, "c": 20, "extremes": 4, "nothing": 3, LOCAL_TABLE: 3}
JOIN_KINDS = ("int", "text", "num", "date", "stamp", "instant")
DIRECTION = "[|| DESC| DESC| NULLS FIRST| DESC NULLS LAST]"
ROWS = ("ROWS BETWEEN [UNBOUNDED PRECEDING|2 PRECEDING|1 PRECEDING|CURRENT ROW]"
        " AND [CURRENT ROW|CURRENT ROW|1 FOLLOWING|UNBOUNDED FOLLOWING]")
FRAMES = ["", ROWS, ROWS, ROWS, "ROWS BETWEEN [3 PRECEDING AND 1 PRECEDING|1 FOLLOWING AND 2"
          " FOLLOWING|1 PRECEDING AND 1 FOLLOWING EXCLUDE CURRENT ROW]"]
PEER_FRAMES = ["", "", "RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
               "[RANGE UNBOUNDED|RANGE UNBOUNDED|GROUPS 1] PRECEDING"]
OFFSETS = {"int": "2", "num": "1.5", "date": "interval '30 days'", "stamp": "interval '1 day'",
           "instant": "interval '1 day'"}


@dataclass(frozen=True)
class Relation:
    """An item of FROM, or a whole SELECT. Rows with equal keys are the same in every column."""
    sql: str
    columns: list
    keys: list
    unique: bool = True  # no two rows have equal keys
    ordered: bool = False
    ambiguous: tuple = ()  # the positions of columns that may show any of several equal values


def listed(exprs):
    return ", ".join(each.sql for each in exprs)


def select_list(exprs):
    return ", ".join(f"{each.sql} AS c{n}" for n, each in enumerate(exprs, 1))


class Selects:
    """Builds one statement. `depth` is how many levels of subqueries may still follow."""

    def __init__(self, dice):
        self.dice = dice
        self._aliases = 0
        self._ctes = []
        self._choose = self.over([]).choose

    def over(self, columns):
        return Expressions(self.dice, columns)

    def with_clause(self):
        return "WITH " + ", ".join(text for text, _ in self._ctes) + " " if self._ctes else ""

    def select(self, depth, outermost=False):
        shape = self.dice.weighted({self.plain: 24, self.grouped: 40, self.distinct: 7,
                                    self.windowed: 14, self.top_rows: 4, self.combined: 11})
        return shape(depth, outermost)

    # FROM and WHERE

    def _alias(self):
        self._aliases += 1
        return f"t{self._aliases}"

    def table(self, name=None):
        name, alias = name or self.dice.weighted(TABLES), self._alias()
        key = Expr(f"{alias}.id", "int", stored="id")
        columns = [Expr(f"{alias}.{each.name}", each.kind, each.form, each.name)
                   for each in COLUMNS]
        return Relation(f"{name} {alias}", [*columns, key], [key])

    def _named(self, text, select):
        alias = self._alias()
        columns = [Expr(f"{alias}.c{n}", each.kind, each.form)
                   for n, each in enumerate(select.columns, 1)]
        keys = [columns[select.columns.index(each)] for each in select.keys]
        return Relation(f"{text} {alias}", columns, keys, select.unique)

    def source(self, depth):
        if self._ctes and self.dice.chance(60):
            return self._named(*self.dice.pick(self._ctes)[1])
        if not depth or not self.dice.chance(16):
            return self.table()
        select = self.select(depth - 1)
        if not self.dice.chance(40):
            return self._named(f"({select.sql})", select)
        name = f"w{len(self._ctes) + 1}"
        text = f"{name} AS {self._choose('[|||MATERIALIZED |NOT MATERIALIZED ]')}({select.sql})"
        self._ctes.append((text, (name, select)))
        return self._named(name, select)

    def _link(self, left, right, operator="="):
        """A condition between two lists of columns."""
        pairs = [(a, b) for a in left for b in right
                 if a.stored == b.stored != "" and a.kind != "json"]
        if pairs and not self.dice.chance(55):  # most likely to find rows
            return f" {operator} ".join(each.sql for each in self.dice.pick(pairs))
        ours, theirs = self.over(left), self.over(right)
        kind = ours.kind([each for each in JOIN_KINDS if each in theirs.kinds] or JOIN_KINDS)
        return (f"{ours.of(kind, self.dice.chance(15)).sql} {operator} "
                f"{theirs.of(kind, self.dice.chance(15)).sql}")

    def _join(self, left, right, small):
        kind = self.dice.weighted({"JOIN": 9, "LEFT JOIN": 6, "RIGHT JOIN": 2, "FULL JOIN": 2,
                                   "CROSS JOIN": int(small)})
        keys, columns = left.keys + right.keys, left.columns + right.columns
        # Two unmatched rows would tie if their keys could be NULL.
        if kind == "FULL JOIN" and not all(side.keys and all(key.stored for key in side.keys)
                                           for side in (left, right)):
            kind = "LEFT JOIN"
        sql = f"{left.sql} {kind} {right.sql}"
        if kind != "CROSS JOIN":
            unequal = small and kind != "FULL JOIN" and self.dice.chance(12)
            operator = self._choose("[<|>=|<>|IS NOT DISTINCT FROM]") if unequal else "="
            sql += " ON " + self._link(left.columns, right.columns, operator)
            if self.dice.chance(20):
                sql += " AND " + self.over(columns).condition()
        return Relation(sql, columns, keys, left.unique and right.unique)

    def rows(self, depth, joins=None):
        """FROM and WHERE, with the columns that they offer."""
        found = self.source(depth)
        for n in range(self.dice.weighted(joins or {0: 12, 1: 7, 2: 1})):
            found = self._join(found, self.source(depth), small=n == 0)
        conditions = []
        if self.dice.chance(35):
            conditions.append(self.over(found.columns).condition())
        if depth and self.dice.chance(14):
            conditions.append(self._subquery_test(found.columns, depth - 1))
        where = self._choose("[ AND | AND | OR ]").join(conditions)
        return replace(found, sql=f"FROM {found.sql}" + (where and f" WHERE {where}"))

    # Subqueries

    def _inner(self, outer, depth, correlated):
        inner = self.source(depth)
        conditions = []
        if self.dice.chance(correlated):
            conditions.append(self._link(inner.columns, outer, self._choose("[=|=|=|=|<|<>]")))
        if self.dice.chance(35):
            conditions.append(self.over(inner.columns).condition())
        if depth and self.dice.chance(10):
            conditions.append(self._subquery_test(inner.columns + outer, depth - 1))
        where = " AND ".join(conditions)
        return replace(inner, sql=f"FROM {inner.sql}" + (where and f" WHERE {where}"))

    def _subquery_test(self, outer, depth):
        shape = self.dice.pick(["exists", "in", "scalar"])
        if shape == "exists":
            inner = self._inner(outer, depth, correlated=90)
            return f"{self._choose('[|NOT ]')}EXISTS (SELECT 1 {inner.sql})"
        if shape == "scalar":
            value = self._scalar(outer, depth)
            return f"{self.over(outer).any(value.kind).sql} {self._choose(COMPARE)} {value.sql}"
        inner = self._inner(outer, depth, correlated=25)
        value = self.over(inner.columns).any()
        operator = self._choose("[IN|IN|IN|NOT IN|NOT IN|NOT IN|> ALL|<= ANY|<> ANY|= ALL]")
        return (f"{self.over(outer).any(value.kind).sql} {operator}"
                f" (SELECT {value.sql} {inner.sql})")

    def _scalar(self, outer, depth):
        inner = self._inner(outer, depth, correlated=60)
        scope = self.over(inner.columns)
        if self.dice.chance(20):
            value = scope.any()
            ending = f" ORDER BY {self._total_order(inner)} LIMIT 1"
        else:
            value, ending = self.aggregate(scope), ""
        return Expr(f"(SELECT {value.sql} {inner.sql}{ending})", value.kind, value.form)

    # Aggregates and windows

    def aggregate(self, scope, window=False):
        name = self.dice.weighted({"count(*)": 4, "count": 3, "sum": 6, "avg": 3, "min": 3,
                                   "max": 3, "bool_and": 1, "bool_or": 1})
        distinct = not window and name in ("count", "sum", "avg") and self.dice.chance(25)
        if name == "count(*)":
            call = Expr(name, "int")
        elif name.startswith("bool"):
            call = Expr(f"{name}({scope.condition()})", "bool")
        else:
            value = scope.any(scope.kind(("int", "num") if name in ("sum", "avg") else KINDS))
            if name in ("min", "max") or distinct and name != "count":
                value = canonical(value)
            sql = f"{name}({'DISTINCT ' * distinct}{value.sql})"
            if name == "count":
                call = Expr(sql, "int")
            elif name == "avg":
                call = Expr(sql, "num", None)
            elif name == "sum" and value.kind == "int":
                # Its type depends on the argument's width, which only a column's name tells.
                narrow = value.stored in ("id", "k", "i2", "i4")
                call = Expr(sql, "int") if narrow else Expr(sql, "sum", 0)
            else:
                call = Expr(sql, value.kind, value.form)
        if self.dice.chance(12):
            call = replace(call, sql=f"{call.sql} FILTER (WHERE {scope.condition()})")
        return call if window else self._settled(call)

    def _settled(self, call):
        """A sum that may be bigint or numeric, as numeric."""
        if call.kind != "sum":
            return call
        return replace(call, kind="num", sql=call.sql + "::numeric")

    def _measure(self, scope):
        """An aggregate, or a little arithmetic on some."""
        first = self.aggregate(scope)
        if not self.dice.chance(20) or first.kind not in ("int", "num"):
            return first
        second = self.aggregate(scope)
        if second.kind in ("int", "num") and self.dice.chance(50):
            return Expr(f"({self._choose('[|100.0 * ]')}{first.sql}::numeric"
                        f" / NULLIF({second.sql}, 0))", "num", None)
        return self.over([first, second]).of(first.kind, 1)

    def _float_sum(self, scope):
        value = scope.any("float")
        argument = value.sql if value.stored else f"abs({value.sql})"  # so that nothing cancels
        return Expr(f"{self._choose('[sum|avg]')}({argument})", "float", rounded=True)

    def _sort_key(self, expr):
        collation = ' COLLATE "C"' if expr.kind == "text" and self.dice.chance(15) else ""
        return expr.sql + collation + self._choose(DIRECTION)

    def _total_order(self, rows):
        first = self._sort_key(self.over(rows.columns).any())
        return ", ".join([first, *(key.sql for key in rows.keys)])

    def _partition(self, scope):
        return f"PARTITION BY {scope.any().sql} " if self.dice.chance(60) else ""

    def _window(self, rows):
        scope = self.over(rows.columns)
        shape = self.dice.weighted({"rank": 3, "peers": 4, "range": 1}
                                   | ({"number": 2, "value": 4, "rows": 4} if rows.unique else {}))
        frame = ""
        if shape == "rank":
            name = self._choose("[rank|dense_rank|rank|dense_rank|percent_rank|cume_dist]")
            call = Expr(f"{name}()", "int" if name in ("rank", "dense_rank") else "float")
        elif shape == "number":
            call = Expr(self._choose("[row_number()|row_number()|ntile(3)]"), "int")
        elif shape == "value":
            value = scope.any()
            default = scope.constant(value.kind)
            text = self._choose("[lag({0})|lead({0})|lag({0}, 2)|lead({0}, 1, {1})|first_value({0})"
                                "|last_value({0})|nth_value({0}, 2)]")
            call = Expr(text.format(value.sql, default.sql), value.kind,
                        common_form([value, default] if "{1}" in text else [value]))
        else:
            call = self.aggregate(scope, window=True)

        if shape == "range":
            key = scope.column(scope.kind(OFFSETS))
            order = key.sql + self._choose(DIRECTION)
            frame = f"RANGE BETWEEN {OFFSETS[key.kind]} PRECEDING AND CURRENT ROW"
        elif shape == "peers" and not self.dice.chance(50):
            order = ""
        elif shape in ("rank", "peers"):
            order, frame = self._sort_key(scope.any()), self.dice.pick(PEER_FRAMES)
        else:
            order, frame = self._total_order(rows), self.dice.pick(FRAMES)
        window = f"{self._partition(scope)}{order and 'ORDER BY '}{order} {self._choose(frame)}"
        return self._settled(replace(call, sql=f"{call.sql} OVER ({window.strip()})"))

    # Whole SELECTs

    def _limit(self):
        return self._choose("[ LIMIT 3| LIMIT 1| LIMIT 5| LIMIT 10| LIMIT 4 OFFSET 2| OFFSET 3|"
                            " LIMIT 2 OFFSET 1|| LIMIT 0| LIMIT 7|]")

    def _sorted(self, select, percent=30):
        """Perhaps with ORDER BY and LIMIT, by the positions of its columns."""
        if not self.dice.chance(percent):
            return select
        first = self.dice.pick([each for each in select.columns if each.kind != "json"])
        order = ", ".join(f"{select.columns.index(each) + 1}{self._choose(DIRECTION)}"
                          for each in dict.fromkeys([first, *select.keys]))
        return replace(select, sql=f"{select.sql} ORDER BY {order}{self._limit()}", ordered=True)

    def _projection(self, rows, values):
        columns = rows.keys + values
        return Relation(f"SELECT {select_list(columns)} {rows.sql}", columns, rows.keys,
                        rows.unique)

    def _kept(self, exprs, outermost):
        """The expressions, fit for keeping one of equal values, and the positions left unfit."""
        exprs = [each if outermost and each.kind != "span" else canonical(each) for each in exprs]
        return exprs, tuple(n for n, each in enumerate(exprs) if each.form is None)

    def plain(self, depth, outermost=False):
        rows = self.rows(depth, {0: 2, 1: 5, 2: 1} if outermost else None)
        scope = self.over(rows.columns)
        values = self.dice.some(1, 2, scope.any)
        if self.dice.chance(8):
            values.append(scope.any(self.dice.pick(["bool", "json"])))
        if depth and self.dice.chance(12):
            values.append(self._scalar(rows.columns, depth - 1))
        select = self._projection(rows, values)
        if not self.dice.chance(45):
            return select
        return replace(select, ordered=True,
                       sql=f"{select.sql} ORDER BY {self._total_order(rows)}{self._limit()}")

    def grouped(self, depth, outermost=False):
        rows = self.rows(depth)
        scope = self.over(rows.columns)
        keys, ambiguous = self._kept(
            [scope.any("bool" if self.dice.chance(6) else None)
             for _ in range(self.dice.weighted({0: 5, 1: 12, 2: 3}))], outermost)
        columns = keys + self.dice.some(1, 2, lambda: self._measure(scope))
        if keys and self.dice.chance(6):
            order = self._sort_key(self.aggregate(scope))
            columns.append(self.dice.pick([
                Expr(f"rank() OVER (ORDER BY {order})", "int"),
                Expr(f"sum(count(*)) OVER (ORDER BY {order})", "num", 0)]))
        if outermost and self.dice.chance(6):
            columns.append(self._float_sum(scope))
        sql = f"SELECT {select_list(columns)} {rows.sql}"
        if keys:
            sql += " GROUP BY " + ", ".join(str(n + 1) for n in range(len(keys)))
        if self.dice.chance(15):
            sql += " HAVING " + self.over([self.aggregate(scope)]).condition()
        select = Relation(sql, columns, keys, ambiguous=ambiguous)
        return self._sorted(select) if keys and not columns[-1].rounded else select

    def distinct(self, depth, outermost=False):
        rows = self.rows(depth)
        scope = self.over(rows.columns)
        values, ending = self.dice.some(1, 2, scope.any), ""
        if self.dice.chance(15):
            values[-1] = self._window(rows)
        elif self.dice.chance(15):
            values, ending = [self.aggregate(scope)], f" GROUP BY {scope.any().sql}"
        columns, ambiguous = self._kept(values, outermost)
        return self._sorted(Relation(f"SELECT DISTINCT {select_list(columns)} {rows.sql}{ending}",
                                     columns, columns, ambiguous=ambiguous))

    def windowed(self, depth, outermost=False):
        rows = self.rows(depth, {0: 4, 1: 1})
        windows = [self._window(rows) for _ in range(1 + self.dice.chance(20))]
        return self._sorted(self._projection(rows, windows), percent=15)

    def top_rows(self, depth, outermost=False):
        """The first few of each group."""
        rows = self.rows(depth, {0: 4, 1: 1})
        scope = self.over(rows.columns)
        name = self._choose("[row_number|rank|dense_rank]") if rows.unique else "rank"
        order = self._total_order(rows) if name == "row_number" else self._sort_key(scope.any())
        place = Expr(f"{name}() OVER (PARTITION BY {scope.any().sql} ORDER BY {order})", "int")
        inner = self._projection(rows, [scope.any(), place])
        outer = self._named(f"({inner.sql})", inner)
        return replace(outer, sql=f"SELECT {select_list(outer.columns)} FROM {outer.sql} WHERE"
                                  f" {outer.columns[-1].sql} {self._choose('[= 1|<= 2|< 4]')}")

    def combined(self, depth, outermost=False):
        kinds = self.dice.some(1, 2, lambda: self.dice.weighted(KINDS))
        sources = [self.rows(depth, {0: 6, 1: 1}) for _ in range(2 + self.dice.chance(15))]
        arms = [[self.over(rows.columns).any(kind) for kind in kinds] for rows in sources]
        operators = [self._choose("[UNION ALL|UNION ALL|UNION|UNION|INTERSECT|EXCEPT|INTERSECT|"
                                  "EXCEPT|INTERSECT ALL|EXCEPT ALL]") for _ in arms[1:]]
        mixed = [n for n, column in enumerate(zip(*arms)) if common_form(column) is None]
        left = tuple(n for n in mixed if outermost and kinds[n] != "span")
        for arm in arms:
            for n in set(mixed) - set(left):
                arm[n] = canonical(replace(arm[n], form=None))
        texts = [f"SELECT {select_list(arm)} {rows.sql}" for arm, rows in zip(arms, sources)]
        sql = texts[0] + "".join(f" {word} {text}" for word, text in zip(operators, texts[1:]))
        columns = [Expr(f"c{n}", each.kind, each.form) for n, each in enumerate(arms[0], 1)]
        select = Relation(sql, columns, columns, not any("ALL" in each for each in operators),
                          ambiguous=left)
        select = self._sorted(select)
        # Bare UNION ALL keeps every row, each as its own arm shows it.
        exact = set(operators) == {"UNION ALL"} and not select.ordered
        return replace(select, ambiguous=()) if exact else select

    def failing(self):
        """A query that may raise an error, and then does so under every plan."""
        rows = self.table(self.dice.pick(["a", "c", "extremes"]))
        scope = self.over(rows.columns)
        kind = scope.kind(FAILING)
        value = scope.fill(self.dice.pick(FAILING[kind]), kind, 0)
        if self.dice.chance(25):
            test = f"{value.sql} > {scope.constant(kind).sql}"
            return Relation(f"SELECT count(*) FROM {rows.sql} WHERE {test}", [], [])
        # A lookup of the key itself would be a plain scan.
        where = self._choose(f" WHERE {rows.keys[0].sql} + 0 [= 1|= 2|< 4|> 7|> 0]")
        text = self._choose("[SELECT max({}) FROM {}|SELECT count({}) FROM {}|"
                            "SELECT {}, count(*) FROM {} GROUP BY 1]")
        return Relation(text.format(value.sql, rows.sql + where), [], [],
                        ambiguous=(0,) if value.form is None else ())

    def assigned(self, kinds, depth):
        """A SELECT with a column of each kind, for an INSERT."""
        rows = self.rows(depth, {0: 3, 1: 1})
        scope = self.over(rows.columns)
        values = [scope.any(kind) for kind in kinds]
        if "json" in kinds or not self.dice.chance(40):
            limit = f" ORDER BY {self._total_order(rows)} LIMIT 5" if self.dice.chance(15) else ""
            return f"SELECT {listed(values)} {rows.sql}{limit}"
        values = [canonical(each) for each in values]
        for n, kind in enumerate(kinds[1:], 1):
            names = {"int": "[count|max]", "num": "[sum|avg|min]", "bool": "bool_or"}
            name = self._choose(names.get(kind, "[min|max]"))
            values[n] = Expr(f"{name}({values[n].sql})", kind)
        return f"SELECT {listed(values)} {rows.sql} GROUP BY 1"
