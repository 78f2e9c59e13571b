"""The forms of expressions, by the kind of their result.

$kind    an expression of that kind; the first decides whether the form can be used
$kind?   the same, or more often a constant
$small   an int4 column or constant
$same    an expression of the result's kind
[a|b]    one of these

Equal values can be shown differently: 1.0 and 1.00, 0 and -0, 1 day and 24:00. A form that starts
with ~ may give such pairs, and one that starts with = never does. The others do if an operand does.
"""

from . import tables

UNITS = "[day|month|year|quarter|week|hour|minute|second]"
DATE_FIELDS = "[year|month|day|quarter|dow|isodow|doy|week|isoyear|epoch|decade|century]"
FIELDS = "[year|month|day|quarter|dow|isodow|doy|week|isoyear|hour|hour|minute|second|epoch|epoch]"
WHOLE_FIELDS = "[year|month|day|quarter|dow|week|hour|minute]"
FORMATS = ("[YYYY-MM-DD|YYYY-MM|YYYY|YYYYMMDD|HH24:MI|YYYY-MM-DD HH24:MI:SS|HH12:MI AM|Mon YYYY|Dy|"
           'Day|Month|FMMonth|FMDay|MM/DD/YY|IYYY-IW|YYYY-"Q"Q|DDD|D|SS.MS|SS.US|DD MON|'
           "WW ID|DY HH]")
STEP = ("interval '[1 day|1 month|1 year|1 hour|30 minutes|7 days|3 months|24 hours|-1 day|"
        "1 month 1 day|1 day 2 hours|0.5 seconds]'")
ZONE = "'[UTC|America/New_York|Asia/Kolkata|Australia/Lord_Howe|America/Sao_Paulo|+03]'"
STRIDE = "'[1 hour|15 minutes|1 day|7 days|90 seconds]'"
ORIGIN = "'[2000-01-01|1970-01-01|2024-06-01 00:07:00]'"
PATTERN = r"'[a%|%a|%a%|_|a_|A%|%|% |é%|%b%|__|%😀|a\_|\%|ss|%ß%|]'"
KEY = "['a'|'a'|'b'|'A'|'0'|'a b'|'a.b'|0|1|-1]"
PATH = "'{[a|a,b|a,0|a,c,1|0|1,a|a,-1|]}'"
COMPARE = "[=|<>|<>|<|<=|>|>=]"


def _moments(kind):
    return [f"date_trunc('{UNITS}', ${kind})"] * 4 + [
        f"(${kind} [+|-] {STEP})", f"(${kind} [+|-] {STEP})", f"(${kind} [+|-] $span)",
        f"(${kind} + $small * interval '1 [day|hour|month]')",
        f"date_bin({STRIDE}, ${kind}, {ORIGIN})", f"${kind}::timestamp[(0)|(3)]" if kind == "stamp"
        else f"${kind}::timestamptz[(0)|(3)]"]


TEMPLATES = {
    "int": [
        "($int [+|-|*] $int?)", "($int [+|-|*] $int?)", "($int [/|%] [2|3|-2|10])",
        "($int [/|%] NULLIF($int, 0))", "mod($int, [2|3|-4])", "abs($int)", "(- $int)",
        "$int::[bigint|integer]", "$num::[bigint|integer]", "$float::bigint", "$bool::int4",
        "[length|char_length|octet_length]($text)", "strpos($text, $text?)",
        "position($text? IN $text)", "($date - $date?)",
        f"extract({WHOLE_FIELDS} FROM [$stamp|$instant])::integer",
        "extract(epoch FROM [$instant|$stamp])::bigint"],
    "num": [
        "($num [+|-|*] [$num?|$int?])", "($num [+|-|*] $num?)", "($int * [1.0|0.01|2.5])",
        "~($num / [2|3|100.0|0.7])", "~($num / NULLIF([$num|$int], 0))", "($num % [2|0.3|-1.5])",
        "mod($num, NULLIF($num, 0))", "abs($num)", "(- $num)", "=[round|trunc|floor|ceil]($num)",
        "=[round|round|trunc]($num, [1|2|0|4|-1])", "=sign($num)", "~sqrt(abs($num))",
        "=round($num / NULLIF([$num|$int], 0), 2)", "=$num::numeric[(30,1)|(38,4)|(20)]",
        "$int::numeric", "~$float::numeric", f"extract({DATE_FIELDS} FROM $date)",
        f"extract({FIELDS} FROM $stamp)", f"extract({FIELDS} FROM $instant)",
        "extract([epoch|epoch|hour|day] FROM $span)",
        "=(floor(extract(epoch FROM [$instant|$stamp]) / 300) * 300)"],
    "float": [
        "~($float [+|-|*] $float?)", "~($float / [2|3|0.1])", "~($float / NULLIF($float, 0))",
        "=abs($float)", "~(- $float)", "~[round|trunc|floor|ceil|sign]($float)",
        "=sqrt(abs([$float|$int]))", "=$int::[float8|float8|real]", "=$num::float8",
        "$float::float8", "~($int::float8 / NULLIF($int, 0))",
        f"=date_part('{FIELDS}', [$stamp|$instant|$date])"],
    "text": [
        "[lower|upper]($text)", "[lower|upper]($text)", "substring($text FROM [1|2|0|-1])",
        "substring($text FROM [1|2|0|-1] FOR [1|2|0|3])", "substr($text, $small[|, 2])",
        "[left|right]($text, [1|2|0|-1|$small])", "[trim|ltrim|rtrim|btrim]($text)",
        "trim([BOTH|LEADING|TRAILING] '[a|ab| a|é]' FROM $text)", "replace($text, $text?, $text?)",
        "split_part($text, '[,| |a|]', [1|2|3|-1])", "($text || $text?)", "($text || [$int|$num])",
        "concat($text, [$text?|$int|$date])", "concat_ws('[-|]', $text, $text)", "md5($text)",
        "reverse($text)", "[lpad|rpad]($text, [3|1|0][|, 'xy'|, ''])", "$text::varchar[|(1)|(2)]",
        "[$int|$num|$date]::text", "[$stamp|$instant|$bool|$float]::text",
        f"to_char($stamp, '{FORMATS}')", f"to_char([$instant|$date], '{FORMATS}')",
        f"($json ->> {KEY})", f"($json ->> {KEY})", f"($json #>> {PATH})"],
    "date": [
        "$stamp::date", "$instant::date", "date([$stamp|$instant])",
        "($date [+|-] [1|30|365|$small])",
        "date_trunc('[month|week|year|quarter]', [$date|$stamp|$instant])::date"],
    "stamp": [
        *_moments("stamp"), "$date::timestamp", "$instant::timestamp", f"($date [+|-] {STEP})",
        f"($instant AT TIME ZONE {ZONE})", f"($instant AT TIME ZONE {ZONE})"],
    "instant": [
        *_moments("instant"), "[$stamp|$date]::timestamptz", f"($stamp AT TIME ZONE {ZONE})",
        f"date_trunc('{UNITS}', $date)", f"date_trunc('{UNITS}', $instant, 'America/New_York')",
        "to_timestamp(floor(extract(epoch FROM $instant) / 3600) * 3600)",
        "to_timestamp([1710054000|0|0.5] + $small)"],
    "span": ["=($stamp - $stamp?)", "=($instant - $instant?)", "~($span [+|-] $span?)",
             "(- $span)"],
    "json": [f"($json -> {KEY})", f"($json #> {PATH})"],
}

ANY_KIND = ["COALESCE($same, $same?)", "COALESCE($same, $same?)", "NULLIF($same, $same?)",
            "[GREATEST|LEAST]($same, $same?)", "CASE WHEN $bool THEN $same ELSE $same? END",
            "CASE WHEN $bool THEN $same END",
            "CASE [$int WHEN 1|$text WHEN 'a'] THEN $same? ELSE $same END"]

# For a kind in place of `same`
TESTS = [f"($same {COMPARE} $same?)"] * 6 + [
    "($same [NOT |||]IN ($same?, $same?[||, NULL]))", "($same [|NOT ]BETWEEN $same? AND $same?)",
    "($same IS [NOT |]NULL)", "($same IS [NOT |]DISTINCT FROM $same?)"]
OTHER_TESTS = [
    f"($text [LIKE|ILIKE|NOT LIKE|NOT ILIKE] {PATTERN})", f"($text [LIKE|ILIKE] {PATTERN})",
    f'($text COLLATE "C" {COMPARE} $text?)', "starts_with($text, $text?)",
    f"($int {COMPARE} [$num?|$float?])", f"($num {COMPARE} $float?)",
    f"($date {COMPARE} [$stamp?|$instant?])", f"($instant {COMPARE} [$stamp?|$date?])",
    f"($json -> {KEY} IS [NOT |]NULL)"]
CONNECTIVES = ["($bool AND $bool)", "($bool OR $bool)", "($bool OR $bool)", "(NOT $bool)",
               "($bool IS [NOT |][TRUE|FALSE|UNKNOWN])"]

# These fail on some rows, so they go only where every plan must compute them.
FAILING = {
    "int": ["($int [/|%] $int)", "($int [+|-|*] $int)", "$int::smallint", "$num::integer",
            "$float::integer", "$text::int4", "abs($int)", "(- $int)", "($json ->> 'a')::int4"],
    "num": ["~($num [/|%] [$num|$int])", "~sqrt($num)", "=$num::numeric(4,1)", "~$text::numeric"],
    "float": ["~($float / $float)", "~sqrt($float)", "~($float * $float)", "~ln($float)"],
    "text": ["substr($text, 1, $small)", "split_part($text, ',', $small)"],
}


def _typed(name, values):
    return [f"{name} '{each}'" for each in values]


CONSTANTS = {
    "int": [f"({each})" if each < 0 else str(each) for each in tables.INTEGERS],
    "num": ["1.5", "0.0", "1.00", "(-0.5)", "2.50", "0.05", "100.0", "0.333333", "1.005"],
    "float": _typed("float8", tables.FLOATS),
    "text": ["'{}'::text".format(each.replace("'", "''")) for each in tables.TEXTS],
    "date": _typed("date", tables.DATES),
    "stamp": _typed("timestamp", tables.MOMENTS),
    "instant": _typed("timestamptz", [*tables.INSTANTS, *(f"{c}+00" for c in tables.CHANGES)]),
    "span": _typed("interval", [*tables.DURATIONS, "1 day", "30 days"]),
    "json": _typed("jsonb", tables.DOCUMENTS[:3]),
    "bool": ["true", "false"],
}
