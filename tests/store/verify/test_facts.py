import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aimem.store.verify.facts import Facts, literal, read_facts, without_comments
from aimem.store.verify.languages import LANGUAGES, language_of


def facts(path, text):
    return read_facts(path, text.encode())


def listed(path, text, *kinds):
    """Each definition, as `kind parent.name = value`."""
    found = (d for d in facts(path, text).definitions if not kinds or d.kind in kinds)
    return [f"{d.kind} {d.path}" + (f" = {d.value}" if d.value else "") for d in found]


# The same small program in each language. `remark` is in a comment and `spoken` in a string.
PROGRAMS = {
    "a.py": (
        'LIMIT = 3  # remark\nclass Mode(Enum):\n    FAST = 1\nclass Cart:\n    """remark"""\n'
        "    def total(self, tax: int = 20):\n        inner = 'spoken'\n        self.seen = 0\n",
        "constant LIMIT = 3|enum Mode|variant Mode.FAST = 1|type Cart|function Cart.total"
        "|parameter Cart.total.tax = 20|field Cart.seen = 0",
    ),
    "a.js": (
        "const fs = require('fs');\nconst LIMIT = 3; // remark\nclass Cart {\n  size = 1;\n"
        "  total(tax = 20) { const inner = `spoken ${tax}`; }\n}\nexports.pay = () => 1;\n",
        "constant LIMIT = 3|type Cart|field Cart.size = 1|function Cart.total"
        "|parameter Cart.total.tax = 20|function exports.pay",
    ),
    "a.ts": (
        "export const LIMIT: number = 3; /* remark */\nenum Mode { Fast, Slow = 's' }\n"
        "interface Cart { size: number }\nconst total = ({ tax = 20 }: T) => 'spoken';\n",
        "constant LIMIT = 3|enum Mode|variant Mode.Fast|variant Mode.Slow = 's'|type Cart"
        "|field Cart.size|function total|parameter total.tax = 20",
    ),
    "a.tsx": (
        "// remark\nexport function Cart(tax = 20) { return <p>spoken</p>; }\n",
        "function Cart|parameter Cart.tax = 20",
    ),
    "a.go": (
        "package shop\n// remark\ntype Mode int\nconst (\n\tFast Mode = iota\n\tSlow\n)\n"
        "const Wait = 5 * time.Second\ntype Cart struct{ Size int }\n"
        'func (c *Cart) Total() string {\n\tinner := "spoken"\n\treturn inner\n}\n',
        "module shop|enum shop.Mode|variant shop.Mode.Fast = iota|variant shop.Mode.Slow"
        "|constant shop.Wait = 5 * time.Second|type shop.Cart|field shop.Cart.Size"
        "|function shop.Cart.Total",
    ),
    "a.rs": (
        "/// remark\npub const LIMIT: u8 = 3;\nenum Mode { Fast }\nstruct Cart { size: u8 }\n"
        'impl<T> Pay for Cart<T> {\n    fn total(&self) { let inner = r#"spoken"#; }\n}\n',
        "constant LIMIT = 3|enum Mode|variant Mode.Fast|type Cart|field Cart.size"
        "|function Cart.total",
    ),
    "A.java": (
        "package a.shop;\nenum Mode { FAST }\nclass Cart {\n  static final long LIMIT = 3L;\n"
        '  int size; // remark\n  void total() { String inner = "spoken"; }\n}\n',
        "module a.shop|enum a.shop.Mode|variant a.shop.Mode.FAST|type a.shop.Cart"
        "|constant a.shop.Cart.LIMIT = 3L|field a.shop.Cart.size|function a.shop.Cart.total",
    ),
    "a.kt": (
        "const val LIMIT = 3 // remark\nenum class Mode { FAST }\nclass Cart(val size: Int = 1) {\n"
        '  fun total(tax: Int = 20) {\n    val inner = "spoken"\n  }\n}\n',
        "constant LIMIT = 3|enum Mode|variant Mode.FAST|type Cart|field Cart.size = 1"
        "|function Cart.total|parameter Cart.total.tax = 20",
    ),
    "A.cs": (
        "namespace Shop;\nenum Mode { Fast }\nclass Cart {\n  const int Limit = 3; // remark\n"
        '  int Size { get; } = 1;\n  void Total(int tax = 20) { var i = $"spoken {tax}"; }\n}\n',
        "module Shop|enum Shop.Mode|variant Shop.Mode.Fast|type Shop.Cart"
        "|constant Shop.Cart.Limit = 3|field Shop.Cart.Size = 1|function Shop.Cart.Total"
        "|parameter Shop.Cart.Total.tax = 20",
    ),
    "a.swift": (
        "let limit = 3 // remark\nenum Mode {\n  case fast, slow\n}\nextension Cart {\n"
        '  func total(with tax: Int = 20) {\n    let inner = "spoken"\n  }\n}\n',
        "constant limit = 3|enum Mode|variant Mode.fast|variant Mode.slow|function Cart.total"
        "|parameter Cart.total.tax = 20",
    ),
    "a.rb": (
        "module Shop\n  LIMIT = 3 # remark\n  class Cart\n    attr_reader :size\n"
        "    scope :late, -> { all }\n    def total(tax: 20)\n      inner = 'spoken'\n    end\n"
        "  end\nend\n",
        "module Shop|constant Shop.LIMIT = 3|type Shop.Cart|field Shop.Cart.size"
        "|function Shop.Cart.late|function Shop.Cart.total|parameter Shop.Cart.total.tax = 20",
    ),
    "a.php": (
        "<?php\nnamespace Shop;\nenum Mode { case Fast; }\nclass Cart {\n  const LIMIT = 3;\n"
        "  private $size = 1; # remark\n  function total($tax = 20) { $inner = 'spoken'; }\n}\n",
        "module Shop|enum Shop.Mode|variant Shop.Mode.Fast|type Shop.Cart"
        "|constant Shop.Cart.LIMIT = 3|field Shop.Cart.size = 1|function Shop.Cart.total"
        "|parameter Shop.Cart.total.tax = 20",
    ),
    "a.c": (
        "#define LIMIT 3 // three\ntypedef enum { FAST } mode; /* remark */\n"
        'struct cart { int size; };\nchar *\ntotal(void) { char *inner = "spoken"; }\n',
        "constant LIMIT = 3|enum mode|variant mode.FAST|type cart|field cart.size|function total",
    ),
    "a.cpp": (
        "constexpr int LIMIT = 3; // remark\nclass Cart {\n  int total(int tax = 20);\n};\n"
        'void Cart::pay() { Lock inner(spin); puts("spoken"); }\n',
        "constant LIMIT = 3|type Cart|function Cart.total|parameter Cart.total.tax = 20"
        "|function Cart.pay",
    ),
    "a.ex": (
        'defmodule Shop.Cart do\n  @moduledoc "remark"\n  @limit 3\n  defstruct [:size]\n'
        '  def total(tax \\\\ 20) when tax > 0 do\n    inner = "spoken"\n  end\n'
        "  defp pay, do: 1\nend\n",
        "module Shop.Cart|constant Shop.Cart.limit = 3|field Shop.Cart.size"
        "|function Shop.Cart.total|parameter Shop.Cart.total.tax = 20|function Shop.Cart.pay",
    ),
    "a.lua": (
        "local LIMIT = 3 -- remark\nM.opts = { size = 1 }\nM.pay = function() end\n"
        "function M:total()\n  local inner = [[spoken]]\nend\n",
        "constant LIMIT = 3|constant M.opts = { size = 1 }|key M.opts.size = 1|function M.pay"
        "|function M.total",
    ),
    "a.sh": (
        "LIMIT=3 # remark\ntotal() {\n  local inner='spoken'\n}\n",
        "constant LIMIT = 3|function total",
    ),
    "a.json": ('{"a.b": 3, /* remark */ "c": "spoken"}', 'key a.b = 3|key c = "spoken"'),
    "a.yml": (
        "jobs:\n  lint: 3.10 # remark\n  say: 'spoken'\n",
        "key jobs|key jobs.lint = 3.10|key jobs.say = 'spoken'",
    ),
    "a.toml": ('[a.b] # remark\nc = "spoken"\n', 'key a.b|key a.b.c = "spoken"'),
}


def test_every_language_has_a_program():
    assert {language_of(path) for path in PROGRAMS} == {language.name for language in LANGUAGES}


@pytest.mark.parametrize("path", PROGRAMS)
def test_definitions_and_words(path):
    text, expected = PROGRAMS[path]
    found = facts(path, text)
    assert found.complete
    assert listed(path, text) == expected.split("|")
    tables = (found.code, found.strings, found.comments)
    assert ["spoken" in words for words in tables] == [False, True, False]
    assert ["remark" in words for words in tables] == [False, False, True]
    assert "remark" not in without_comments(path, text)
    stored = json.loads(json.dumps(found.as_json()))
    assert Facts.from_json(stored, path, text.encode()) == found


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_file_gives_the_same_however_it_was_saved(encoding, line_end):
    text = 'größe = "né"  # é\ndef f():\n    return größe\n'
    assert read_facts("a.py", text.replace("\n", line_end).encode(encoding)) == facts("a.py", text)
    assert listed("a.py", text) == ['constant größe = "né"', "function f"]


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("a.js", 'f({ ["x_y"]: 1 })', ["key x_y = 1"]),
        ("a.hs", "{- old :: Int -}\nparse :: Int\n", ["function parse"]),
        ("a.sql", "-- create table old\ncreate view late as select 1;", ["type late"]),
        ("a.py", 'run("CREATE TABLE IF NOT EXISTS jobs (id)", "create table of")', ["type jobs"]),
        ("a.tf", 'variable "db_size" {\n}\n', ["type db_size"]),
        ("a.proto", "message Order {}\n", ["type Order"]),
        ("a.clj", "(def limit 3)\n(defn- pay! [x])", ["constant limit = 3", "function pay!"]),
        (
            "a.zig",
            "const limit = 3;\n// fn old\nfn pay() {}",
            ["constant limit = 3", "function pay"],
        ),
        ("a.properties", "# old=1\npool.size = 4 # four\n", ["key pool.size = 4"]),
        ("a.ini", "[db]\nhost: a b\n", ["key db", "key db.host = a b"]),
        ("bin/tool", "#!/usr/bin/env python3\nclass A: pass\n", ["type A"]),
    ],
)
def test_other_files(path, text, expected):
    assert listed(path, text) == expected


def test_lines_signatures_and_qualified_names():
    text = (
        "\nclass Cart:\n    @cached\n    def total(\n        self,\n        tax=2,\n    ) -> int:\n"
    )
    found = facts("a.py", text + "        return 'dry-run'\n    # after\n")
    (total,) = found.named("Cart::total", "function")
    assert (total.line, total.end_line, total.signature) == (4, 8, "(self, tax=2) -> int")
    assert facts("a.js", "const f = async (a) => 1").definitions[0].signature == "(a)"
    assert found.named("Cart#total") == [total]
    assert found.named("art.total") == found.named("total", "type") == []
    assert found.strings == {"dry-run": 8, "dry": 8, "run": 8}


PYTHON = "def up(n=3):\n    if n:\n        send('a b', n)\n    wait()\n"


@pytest.mark.parametrize(
    ("after", "is_same"),
    [
        (PYTHON.replace("up", "upload"), True),
        (PYTHON.replace("    if", '    """Sends."""\n\n    # Why.\n    if'), True),
        (PYTHON.replace("'a b', n)", '\n            "a b",\n            n,\n        )  # c'), True),
        (PYTHON.replace("    ", "\t"), True),
        (PYTHON.replace("    wait", "        wait"), False),
        (PYTHON.replace("a b", "ab"), False),
        (PYTHON.replace("3", "5"), False),
        (f"@retry\n{PYTHON}", False),
    ],
)
def test_a_body_changes_with_its_meaning_only(after, is_same):
    old, new = (facts("a.py", text).definitions[0] for text in (PYTHON, after))
    assert (old.body == new.body) == is_same


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.py", 'K = frozenset({"a", "b"})'),
        ("a.py", 'K = Literal["a", "b"]'),
        ("a.ts", "type K =\n  | 'a' // first\n  | 'b';"),
        ("a.ts", "const K = ['a', 'b',] as const;"),
        ("a.go", 'package p\nvar K = []string{"a", "b"}\n'),
        ("a.go", "package p\ntype K int\nconst (\n\ta K = iota\n\tb\n)\nconst c = 1\n"),
        ("a.rs", 'const K: &[&str] = &["a", "b"];'),
        ("a.kt", 'val K = listOf("a", "b")'),
        ("a.java", "enum K { a, b; int c() {} }"),
        ("a.rb", "K = %w[a b].freeze"),
        ("a.lua", "K = { a = { c = 1 }, b = 2 }"),
        ("a.sh", "K=(a b)"),
        ("a.yml", "K:\n  - a\n  - 'b'\n"),
    ],
)
def test_members(path, text):
    found = facts(path, text)
    assert found.members(found.named("K")[0]) == ["a", "b"]


def test_a_list_that_is_not_all_literals_has_no_items():
    assert facts("a.py", 'K = ["a", *more]').definitions[0].items == ()


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ('"3.10"', "3.10"),
        ("10_000L", "10_000"),
        ("8u16", "8"),
        ("Some(3)", "3"),
        ("Field(default=3, gt=0)", "3"),
        ('"a".to_string()', "a"),
        ("True", "True"),
        ("5 * 60", None),
        ("Duration::from_secs(5)", None),
        ("`a${b}`", None),
    ],
)
def test_literal(value, expected):
    assert literal(value) == expected


ADD = ["command add", "flag add.--dry-run"]
COMMAND_LINES = [
    (
        "a.py",
        "p.add_argument('-v')\nsub = p.add_subparsers()\nc = sub.add_parser('db')\n"
        "s = c.add_subparsers()\nc = s.add_parser('add', aliases=['a'])\n"
        "g = c.add_argument_group()\ng.add_argument('--tries', default=3, help='--not')\n"
        "# c.add_argument('--old')\n",
        ["flag -v", "command db", "command db.add", "command db.a", "flag db add.--tries = 3"],
    ),
    (
        "a.py",
        "@cli.group()\ndef db(): pass\n@db.command()\n@click.option('--dry-run')\n"
        "def add_all(dry_run): pass\n",
        ["command db", "command db.add-all", "flag db add-all.--dry-run"],
    ),
    ("a.py", "import typer\n@app.command('add')\ndef f(dry_run=typer.Option()): pass", ADD),
    (
        "a.js",
        "program.command('add <x>')\n  .option('--dry-run', 'a');\nprogram.option('-v, --loud');",
        [*ADD, "flag -v", "flag --loud"],
    ),
    ("a.js", "const c = p.command('add');\nc.option('--dry-run');", ADD),
    ("a.js", "yargs.command('add', 'a', (y) => y.option('dry-run', {}))", ADD),
    ("a.ts", "parseArgs({ options: { tries: { default: '3' } } })", ["flag --tries = '3'"]),
    (
        "a.go",
        'package p\nvar db = &cobra.Command{Use: "db"}\nfunc add() *cobra.Command {\n'
        '\tc := &cobra.Command{Use: "add X"}\n\tc.Flags().IntVarP(&n, "tries", "t", 3, "a")\n'
        "\treturn c\n}\nfunc init() { db.AddCommand(add()) }\n",
        ["command db", "command db.add", "flag db add.--tries = 3", "flag db add.-t = 3"],
    ),
    (
        "a.go",
        'package p\nfunc f() {\n\tfs := flag.NewFlagSet("add", 0)\n\tfs.String("to", "x", "")\n}\n',
        ['flag add.--to = "x"'],
    ),
    (
        "a.go",
        'package p\nimport "urfave"\nvar c = &cli.Command{Name: "add", Flags: []cli.Flag{\n'
        '\t&cli.BoolFlag{Name: "dry-run"},\n}}\n',
        ADD,
    ),
    (
        "a.rs",
        "#[derive(Subcommand)]\nenum C {\n    Add {\n        #[arg(long)]\n        dry_run: bool,\n"
        '    },\n    #[command(name = "ls")]\n    List(ListArgs),\n}\nstruct ListArgs {\n'
        '    #[arg(long = "max", default_value_t = 3)]\n    n: u8,\n}\n',
        [*ADD, "command ls", "flag ls.--max = 3"],
    ),
    ("a.rs", 'fn f() { c.subcommand(Command::new("add").arg(a.long("dry-run"))); }', ADD),
    ("A.java", '@Command(name = "add")\nclass A { @Option(names = "--dry-run") int d; }', ADD),
    ("a.kt", "import clikt\nclass Add : CliktCommand() {\n  val dryRun by option()\n}\n", ADD),
    ("A.cs", 'var c = new Command("add");\nc.Add(new Option<bool>("--dry-run"));', ADD),
    (
        "a.swift",
        "import ArgumentParser\nstruct Add: ParsableCommand {\n@Flag var dryRun: Bool\n}",
        ADD,
    ),
    ("a.rb", "class C < Thor\n  desc 'add X', 'a'\n  option :dry_run\n  def add; end\nend", ADD),
    ("a.rb", "o.on('--[no-]color') {}", ["flag --color", "flag --no-color"]),
    (
        "a.php",
        "<?php class A extends Command { function c() {\n"
        "$this->setName('add')->addOption('dry-run'); } }",
        ADD,
    ),
    ("a.c", 'struct option o[] = {{"dry-run", no_argument, 0, 1}};', ["flag --dry-run"]),
    ("a.cpp", 'void f() { auto c = app.add_subcommand("add"); c->add_flag("--dry-run"); }', ADD),
    ("a.ex", "OptionParser.parse(argv, strict: [dry_run: :boolean])", ["flag --dry-run"]),
    ("a.lua", "-- \nlocal p = argparse()\nlocal c = p:command('add')\nc:flag('--dry-run')", ADD),
    (
        "a.ts",
        "switch (cli.command) { case 'db': switch (args[1]) { case 'add': } }\n"
        "switch (colour) { case 'red': }\nif (command === 'ls') {}",
        ["case db", "case db.add", "case ls"],
    ),
    (
        "a.sh",
        'case "$1" in\n  add|a) ;;\n  -n | --to=*) ;;\n  *) ;;\nesac',
        ["case add", "case a", "flag -n", "flag --to"],
    ),
]


@pytest.mark.parametrize(("path", "text", "expected"), COMMAND_LINES)
def test_subcommands_and_their_flags(path, text, expected):
    assert listed(path, text, "command", "case", "flag") == expected


@pytest.mark.parametrize(
    ("path", "text", "default"),
    [
        ("a.py", "os.environ.get('SHOP_PORT', '80')", "'80'"),
        ("a.py", "P = 'SHOP_'\nos.getenv(f'{P}PORT')", ""),
        ("a.py", "class S:\n    c = Config(env_prefix='shop_')\n    port: int", ""),
        ("a.js", "process.env.SHOP_PORT ?? 80", "80"),
        ("a.js", "const { SHOP_PORT, B } = process.env", ""),
        ("a.js", "const get = (k) => process.env[`SHOP_${k}`]; get('port')", ""),
        ("a.go", 'package p\nconst p = "SHOP_"\nvar a = os.Getenv(p + "PORT")\n', ""),
        ("a.go", 'package p\nfunc f() { v.SetEnvPrefix("shop"); v.Get("port") }\n', ""),
        ("a.go", 'package p\ntype C struct{ P int `env:"SHOP_PORT"` }\n', ""),
        ("a.rs", 'fn f() { env::var("SHOP_PORT").unwrap_or("80") }', '"80"'),
        ("A.cs", 'Environment.GetEnvironmentVariable("SHOP_PORT");', ""),
        ("a.rb", "ENV.fetch('SHOP_PORT', 80)", "80"),
        ("a.ex", 'System.fetch_env!("SHOP_PORT")', ""),
        ("a.sh", 'serve "${SHOP_PORT:-80}"', "80"),
        ("Makefile", "SHOP_PORT ?= 80\n", "80"),
        ("Dockerfile", "ENV SHOP_PORT=80\n", "80"),
        ("a.yml", "env:\n  SHOP_PORT: 80\n", "80"),
        (".env.example", "SHOP_PORT=80\n", "80"),
    ],
)
def test_environment_names(path, text, default):
    found = facts(path, text)
    assert found.reads_env("SHOP_PORT").value == default
    assert found.reads_env("SHOP_HOST") is None


def test_a_prefix_may_meet_its_word_in_another_file_but_not_in_a_comment():
    prefix = facts("a.py", "S(env_prefix='SHOP_')  # db_host os.getenv('OLD')")
    assert prefix.reads_env("SHOP_DB_HOST") is prefix.reads_env("OLD") is None
    assert prefix.reads_env("SHOP_DB_HOST", facts("a.toml", "[db]\nhost = 1")).name == "SHOP_"


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.py", "def kept(): pass\n<<<<<<< HEAD\ndef (:\n"),
        ("a.js", "function kept(){};" + "var a=1;" * 5000),
        ("a.js", "kept = " + "[\n" * 5000 + "]\n" * 5000),
        ("a.js", "function kept() {\n" * 45 + "}\n" * 45),
        ("a.py", "kept = 1\n" + "# padding padding padding padding\n" * 35_000),
    ],
    ids=["broken", "minified", "deep", "nested", "large"],
)
def test_what_was_not_fully_read_says_so_and_keeps_its_words(path, text):
    found = facts(path, text)
    assert not found.complete
    assert "kept" in found.code


def test_a_parse_that_runs_out_of_time_keeps_its_words(monkeypatch):
    monkeypatch.setattr("aimem.store.verify.facts._SECONDS", 0)
    found = facts("a.py", "kept = 1\n" * 500)
    assert (found.complete, found.definitions, found.code["kept"]) == (False, (), 1)


@pytest.mark.parametrize("content", [b"\x89PNG\0\0\0\1\0\0\2" * 9, b"a = 1\n" * 400_000], ids=len)
def test_what_is_binary_or_huge_has_no_facts(content):
    assert read_facts("a.py", content) == Facts("python", False, (), {}, {}, {})


SAMPLES = [(path, text) for path, (text, _) in PROGRAMS.items()] + [c[:2] for c in COMMAND_LINES]


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from(SAMPLES), st.integers(0, 300), st.integers(0, 30), st.text("({[\"'#/*\n\\é}):@")
)
def test_a_file_in_mid_edit_still_gives_facts(sample, start, cut, typed):
    path, text = sample
    text = text[:start] + typed + text[start + cut :]
    for definition in facts(path, text).definitions:
        assert 1 <= definition.line <= definition.end_line <= text.count("\n") + 1


def test_only_the_grammar_that_a_file_needs_is_loaded():
    script = (
        "import sys; from aimem.store.verify import facts, manifests\n"
        "def show(): print([m for m in sys.modules if m.startswith('tree_') and '.' not in m])\n"
        "show(); facts.read_facts('a.go', b'package a'); show()"
    )
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert shown.splitlines() == ["[]", "['tree_sitter', 'tree_sitter_go']"]
