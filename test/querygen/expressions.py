"""Typed random expressions over the columns in scope."""

import re
from dataclasses import dataclass, replace

from .templates import ANY_KIND, CONNECTIVES, CONSTANTS, OTHER_TESTS, TEMPLATES, TESTS

# How often each kind is used. All of these have an order, which json lacks.
KINDS = {"int": 8, "text": 8, "num": 6, "date": 2, "stamp": 3, "instant": 3, "float": 2, "span": 1}
# The kinds in which equal values can be shown differently, and what prevents that
CANONICAL = {"num": "round({}, 3)", "float": "({} + 0)", "span": "justify_hours({})"}

CHOICE = re.compile(r"\[([^][]*)\]")
OPERAND = re.compile(r"\$([a-z]+)(\??)")


@dataclass(frozen=True)
class Expr:
    """Equal values of the same `form` are shown alike. With None, even its own may not be."""
    sql: str
    kind: str
    form: object = ""
    stored: str = ""  # the name of the table's column, if it is just that
    rounded: bool = False  # a float sum, whose last digits depend on the order of the rows


def canonical(expr):
    """For where one of several equal values is kept, and a plan may keep any."""
    if expr.form is not None:
        return expr
    return Expr(CANONICAL[expr.kind].format(expr.sql), expr.kind, "canonical")


def common_form(exprs):
    forms = {each.form for each in exprs}
    return forms.pop() if len(forms) == 1 else None


class Expressions:
    def __init__(self, dice, columns):
        self.dice, self.columns = dice, columns
        self.kinds = {each.kind for each in columns}

    def kind(self, among=KINDS):
        """One that a column has, if possible."""
        return self.dice.weighted({kind: KINDS.get(kind, 1) for kind in among if kind in self.kinds}
                                  or dict.fromkeys(among, 1))

    def any(self, kind=None):
        """Mostly a column or one function, since one part that stays local keeps the rest there."""
        return self.of(kind or self.kind(), self.dice.weighted({0: 9, 1: 9, 2: 2}))

    def condition(self):
        return self.of("bool", self.dice.weighted({0: 5, 1: 4, 2: 1})).sql

    def of(self, kind, depth):
        if kind == "bool":
            return self._test(depth)
        if not depth:
            return self.column(kind)
        if self.dice.chance(20):
            operands = []
            expr = self.fill(self.dice.pick(ANY_KIND), kind, depth - 1, operands=operands)
            return replace(expr, form=common_form(each for each in operands if each.kind == kind))
        return self.fill(self._usable(TEMPLATES[kind]), kind, depth - 1)

    def column(self, kind):
        if kind in self.kinds:
            return self.dice.pick([each for each in self.columns if each.kind == kind])
        constant = self.constant(kind)  # in a function, or ORDER BY would take it for a position
        return replace(constant, sql=f"COALESCE({constant.sql})")

    def constant(self, kind):
        sql = self.dice.pick(CONSTANTS[kind])
        form = {"num": len(sql.strip("()").partition(".")[2]), "span": sql}.get(kind, "")
        return Expr(sql, kind, form)

    def choose(self, template):
        return CHOICE.sub(lambda found: self.dice.pick(found[1].split("|")), template)

    def fill(self, template, kind, depth, same=None, operands=None):
        """The expression for a template. Its operands are added to the list, if one is given."""
        def operand(found):
            wanted = (same or kind) if found[1] == "same" else found[1]
            if wanted == "small":
                small = [each for each in self.columns if each.stored in ("k", "i2", "i4")]
                expr = self.dice.pick(small) if small else self.constant("int")
            elif found[2] and not self.dice.chance(35):
                expr = self.constant(wanted)
            else:
                expr = self.of(wanted, 0 if operands else depth)
            operands.append(expr)
            return expr.sql

        operands = [] if operands is None else operands
        template = self.choose(template)
        sql = OPERAND.sub(operand, template.lstrip("~="))
        forms = tuple(each.form for each in operands)
        if kind not in CANONICAL:
            return Expr(sql, kind)
        if template[0] == "=":
            return Expr(sql, kind, template)
        return Expr(sql, kind, None if template[0] == "~" or None in forms else (template, forms))

    def _usable(self, templates):
        return self.dice.pick([each for each in templates if OPERAND.search(each)[1] in self.kinds]
                              or templates)

    def _test(self, depth):
        if depth and self.dice.chance(30):
            return self.fill(self.dice.pick(CONNECTIVES), "bool", depth - 1)
        if "bool" in self.kinds and self.dice.chance(40):
            return self.column("bool")
        if self.dice.chance(20):
            return self.fill(self._usable(OTHER_TESTS), "bool", depth)
        return self.fill(self.dice.pick(TESTS), "bool", depth, same=self.kind())
