"""Seeded documents, with every shape that a statement can have and many lines that repeat."""

RULES = [
    "Run the tests",
    "Run the tests before you push.",
    "Sign your commits",
    "Keep `src/cart.py` small.",
    "Prices are stored in cents.",
    "Deploy from the release branch",
    "Never log a card number.",
    "Postgres",
    "Сборка идёт ночью.",
    "Ask before you add a dependency,\nand say why it is needed.",
]
LEAD_INS = ["Never do these:", "In `api/`:", "**Linters**", "Be brief. Skip all of these:", "Tools"]
HEADINGS = ["Testing", "Things that break production", "Anti-patterns", "Setup", "Не делайте"]
MARKS = ["-", "*", "+", "1.", "1)"]


def document(rng):
    blocks = [f"# {rng.choice(['Shop', 'CLAUDE.md'])}"] * (rng.random() < 0.7)
    blocks += [rng.choice(_BLOCKS)(rng) for _ in range(rng.randint(2, 9))]
    text = "\n\n".join(blocks) + rng.choice(["\n", "\n", ""])
    return text.replace("\n", rng.choice(["\n", "\n", "\r\n"]))


def _rule(rng, indent=""):
    return rng.choice(RULES).replace("\n", f"\n{indent}")


def _list(rng, indent=""):
    mark, items = rng.choice(MARKS), []
    for n in range(1, rng.randint(1, 4) + 1):
        margin = f"{indent}{mark.replace('1', str(n))} "
        inside = " " * len(margin)
        item = margin + _rule(rng, inside)
        if len(indent) < 5 and rng.random() < 0.2:
            item += "\n" + _list(rng, inside)
        elif rng.random() < 0.1:
            item += f"\n{inside}```sh\n{inside}make test\n{inside}```"
        items.append(item)
    return rng.choice(["\n", "\n", "\n\n"]).join(items)


def _table(rng):
    cells = ["`make test`", "`ls | wc`", "Lint", "a \\| b", "Ship it"]
    rows = [f"| {rng.choice(cells)} | {rng.choice(cells)} |" for _ in range(rng.randint(1, 3))]
    return "\n".join(["| Job | Command |", "|---|---|", *rows])


def _fence(rng):
    mark = rng.choice(["```", "~~~"])
    return f"{mark}sh\nmake build\n\n# - and then\nmake {rng.choice(['lint', 'docs'])}\n{mark}"


def _introduced(rng):
    return rng.choice(LEAD_INS) + rng.choice(["\n", "\n\n"]) + rng.choice(_INTRODUCED)(rng)


def _out_of_line(rng):
    """Lead-ins whose items do not simply follow them."""
    shapes = [
        f"1. Never:\n- {_rule(rng, '  ')}\n2. Ship it",
        f"## Bans\n\nNever do these:\n\n### Git\n\n{_list(rng)}",
        f"<h2>Never</h2>\n\n{_list(rng)}",
    ]
    return rng.choice(shapes)


def _heading(rng):
    return f"{'#' * rng.randint(2, 4)} {rng.choice(HEADINGS)}"


def _quote(rng):
    return "> " + _rule(rng, "> ")


def _tagged(rng):
    return f"<bad-example>\n{_list(rng)}\n</bad-example>"


def _aside(rng):
    return rng.choice(["---", "<!-- Ask the team. -->", "**Why:** It is faster."])


_INTRODUCED = [_list, _list, _table, _fence]
_BLOCKS = [
    _out_of_line,
    *[_list, _introduced, _heading, _rule] * 3,
    _table,
    _fence,
    _quote,
    _tagged,
    _aside,
]
