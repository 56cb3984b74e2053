"""Random ClassAd expressions: every operator and function, mostly with fitting arguments."""

import random
import re

MY = """[Cpus = 4; Name = "slot1@Node7"; Load = 0.25; Both = "mine"; Sizes = {1, 2.5, 8};
    Twice = Cpus * 2; Fits = TARGET.Memory >= Twice && Missing; Far = Memory + Disk;
    Nested = [Cpus = 9; Inner = Cpus + Load; Up = parent.Cpus]; Need = Level > 1 && Owner != "x";
    Loop = Loop + 1]"""
TARGET = """[Memory = 2048; Disk = Memory * Cpus; Both = "theirs"; Owner = "ana"; Own = Both;
    Back = TARGET.Both; First = [Level = 1]; Second = [Level = Memory]]"""


def _choices(text):
    return re.split(r" {2,}|\n *", text)


NAMES = _choices("""Cpus  cpus  Name  Load  Both  Sizes  Twice  Fits  Far  Nested  Need  Loop
    Memory  Disk  Owner  Back  Own  First  Second  Missing  Inner  Up  Level  a  b""")
BINARY = _choices("""+  -  *  /  %  <  <=  >  >=  ==  !=  =?=  =!=  is  ISNT  &&  ||  &  |  ^
    <<  >>  >>>  ?:""")
PATTERN_PARTS = _choices(r"""a  b  B  c  .  \\d  \\w+  \\s  [a-c]  [^a]  [[:upper:]]  (a)  (b)?
    (?:ab)*  (a|b)  x*  .*?  ^  $  |  \\b  a{2}  b{1,}  (?i)  \\Qa.\\E  \\z  \\Z  \\h  (?=b)  (?<!a)
    (?<n>.)\\k<n>  (.)\\1  a++  (  [  *  \\x61  é""")
_POOLS = {
    "i": "0  1  2  3  -1  -2  7  -7  10  59  60  63  64  65  100  3600  86400  -90061  1700000000",
    "I": "9223372036854775807  -9223372036854775808  9223372036854775808  9007199254740993",
    "r": "0.0  -0.0  0.5  1.5  2.5  -2.5  .1  1e3  3.14159  1E-9  -7.25  100.0",
    "R": '1e308  1e999  -1e999  1e20  5e-324  real("NaN")  0.30000000000000004',
    "k": "true  false  TRUE  undefined  error",
    "s": r'''"a"  ""  "A"  "abc"  "ABC"  "a b"  " a "  "_"  "é"  "É"  "a@b@c"  "12abc"  "-3.7"
        "0x1F"  "1e2"  "inf"  "True"  "it's"  "q\"q"  "a\tb"  "c:\\x"  "ab" "cd"  "\101\q"
        "Cpus + 1"  "aXbxc"  "abab"''',
    "L": r'''"a,b"  ""  "a, B ,c"  "b a"  "1,2,3"  "1.5, 2"  "-1,-2"  "a,,b;;c"  "a, ,b"  ",a,"
        " "  "1,x"  "4;5"  "a\tb"  "a"  "A"  "+3 1e1"  "é,É"''',
    "d": '""  ","  ";"  " "  ", "  ",;"  "b"',
    "v": '"1.9"  "1.10"  "1.09"  "1.010"  "8.0.0"  "00"  "0"  "a1"  "a01b"  "9a"  "1.é"  "1."  ""',
    "o": '"<"  "<="  "=="  "!="  ">"  ">="  "is"  "isnt"  "=?="  "IS"',
    "f": '""  "i"  "I"  "g"  "f"  "fg"  "ms"  "x"  "gi"',
    "u": r'""  "x"  "<\\0>"  "\\1"  "\\2\\1"  "\\n"  "$1"',
    "F": '"%Y-%m-%d %H:%M:%S"  "%a %b %j %U %w %y"  "%c %x"  "%%%I%p %e"  "%Z %z"  "%s é"',
    "e": '''"A=1 B=2"  ""  "B=3;A=x y"  "A='x y' C="  "A"  "=1"  "A='it\'\'s'"  "'"  "$$(X)"
        "!A=1;2!B=2"  "a \'\' b"''',
    "t": """absTime("2024-02-29T23:59:58+05:30")  absTime("1999-12-31 10:00Z")  relTime(90)
        absTime("20030125T090000-0600")  absTime("2021-07-04 12:00")  absTime(1700000000)
        absTime(86400, -3600)  relTime("1+02:03:04")  relTime("-1:30")  relTime("2h 5s")
        relTime("3d")  relTime(0)  relTime(-4000)""",
    "c": "{[Level = 1], [Level = 3; Cpus = 1]}  {}  {[Level = Memory], undefined, 1}",
}
POOLS = {kind: _choices(pool) for kind, pool in _POOLS.items()}

# The kinds of each argument: a key of POOLS, `n` number, `l` list, `p` pattern, `N` name, `*` any.
SIGNATURES = {
    "isUndefined isError isString isInteger isReal isList isClassAd isBoolean isAbstime": "*",
    "isReltime int real string bool floor ceiling ceil round size toUpper toLower debug": "*",
    "ifThenElse": "***",
    "member identicalMember": "*l",
    "anyCompare allCompare": "ol*",
    "sum avg min max": "l",
    "pow": "nn",
    "quantize": "nn nl",
    "strcat": "** s*s",
    "join": "l dl d**",
    "substr": "si sii",
    "strcmp stricmp": "ss **",
    "versioncmp versionGT versionGE versionLT versionLE versionEQ": "vv",
    "version_in_range": "vvv",
    "split stringListSize stringListSum stringListAvg stringListMin stringListMax": "L Ld",
    "stringListMember stringListIMember": "sL sLd",
    "stringListsIntersect stringListSubsetMatch stringListISubsetMatch": "LL LLd",
    "splitUserName splitSlotName eval": "s",
    "regexp": "ps psf",
    "regexpMember": "pl plf",
    "regexps replace replaceAll": "psu psuf",
    "stringList_regexpMember": "pL pLd pLdf",
    "absTime": "n ni t",
    "relTime interval splitTime": "n t",
    "getYear getMonth getDayOfYear getDayOfMonth getDayOfWeek getDays getHours": "t",
    "getMinutes getSeconds": "t",
    "formatTime": "i iF tF",
    "envV1ToV2": "e",
    "mergeEnvironment": "e ee eee",
    "argsToList": "e ei",
    "listToArgs": "l li",
    "userHome": "s ss",
    "userMap": "ss sss ssss",
    "unparse": "N",
    "unresolved": "N Np",
    "evalInEachContext countMatches": "*c Nc",
    "noSuchFunction": "*",
}
FUNCTIONS = {name: kinds.split() for names, kinds in SIGNATURES.items() for name in names.split()}

# Where docs/classads.md says that Kuntur differs on purpose. Each matches more than it needs to.
_HUGE = r"(?:\d{16}|1e20|1e308|1e999|NaN|<<|>>>|1700000000 \*|\* 1700000000|/ -?0\.0|5e-324)"
_TAKES_32_BITS = r"(?:(?:Time|interval|substr|Args|ToList)\(|[}\w]\[)"
_PLAIN_TIME = r'(?:"[^"]*"|-?[\d.]+(?:, (?!-1\))-?\d+)?)'
_TAKES_A_NAME = r"(?:countMatches|evalInEachContext|unresolved)"
DELIBERATE_DIFFERENCES = {
    "numbers cut to 32 bits": rf"{_TAKES_32_BITS}.*{_HUGE}|{_HUGE}.*Time\(",
    "times of computed strings, and the zone -1": rf"(?:abs|rel)Time\((?!{_PLAIN_TIME}\))",
    "an ad with no date": r"formatTime\(\(*(?:\[|(?:\w+\.)?(?:Nested|First|Second))",
    "an error that spoils the whole expression": r"unresolved\([\w.]+,|\W *userHome|userHome.*\) ",
    "a look-up that moves the scope": rf"{_TAKES_A_NAME}\([\w.]+[,)]",
    "two kinds of list": r"(?i)(?:split|ToList|InEach).* (?:is|isnt|=.=) | (?:is|isnt|=.=) .*split",
}


def deliberate_difference(text):
    return next(
        (why for why, sign in DELIBERATE_DIFFERENCES.items() if re.search(sign, text)), None
    )


class Generator(random.Random):
    def expression(self, depth):
        if depth <= 0:
            return self.of_kind(self.choice("iiiiIrrRkkssLtNN"), 0)
        a, b, c = (self.expression(depth - self.randint(1, 2)) for _ in range(3))
        forms = {
            f"{a} {self.choice(BINARY)} {b}": 8,
            f"({a})": 2,
            f"{self.choice('-+!~')}{self.choice(['', ' '])}{a}": 2,
            f"{a} ? {b} : {c}": 1,
            self.of_kind("l", depth - 1): 1,
            f"{self.of_kind('l', depth - 1)}[{self.choice(['0', '1', '-1', '1.0', 'b'])}]": 1,
            f"[a = {a}; B = {b}]" + self.choice(["", ".a", ".b", ".Cpus", '["A"]']): 1,
            self.call(depth - 1): 12,
        }
        return self.choices(list(forms), list(forms.values()))[0]

    def call(self, depth, name=None):
        name = name or self.choice(list(FUNCTIONS))
        kinds = [kind if self.random() < 0.85 else "*" for kind in self.choice(FUNCTIONS[name])]
        if self.random() < 0.05:
            kinds = kinds[:-1] if len(kinds) > 1 and self.random() < 0.5 else [*kinds, "*"]
        return f"{name}({', '.join(self.of_kind(kind, depth) for kind in kinds)})"

    def of_kind(self, kind, depth):
        if kind == "*":
            return self.expression(depth)
        if kind == "n":
            return self.of_kind(self.choice("iir"), depth)
        if kind == "N":
            prefix = self.choice(["", "", "", "", "MY.", "TARGET.", "other.", "Nested."])
            return prefix + self.choice(NAMES)
        if kind == "p":
            return '"' + "".join(self.choices(PATTERN_PARTS, k=self.randint(1, 3))) + '"'
        if kind == "l":
            member = self.choice("nnss*")
            kinds = self.choices([member, "k"], [9, 1], k=self.randint(0, 4))
            return "{" + ", ".join(self.of_kind(kind, depth - 1) for kind in kinds) + "}"
        return self.choice(POOLS[kind])

    def damaged(self, text):
        """The text with a character added, dropped or changed, which may or may not parse."""
        at = self.randrange(len(text))
        junk = self.choice(["", *"()[]{},;.?:=!<>&|+-*/\"' 0e"])
        return text[:at] + junk + text[at + self.randint(0, 1) :]
