"""Ways to lay out instruction files, and which of them each agent loads at its start.

test_loading.py holds aimem to these, and tests/live/test_layouts.py the real clients.
"""

import json
import zlib
from pathlib import Path
from typing import NamedTuple


class Layout(NamedTuple):
    """A path starts from the checkout, or with `~/`. Each Markdown file gets a mark of its own."""

    files: dict[str, str]  # `ROOT` stands for the checkout's path.
    loads: dict[str, str]  # By agent: its files, with spaces between.
    start: str = ""
    links: dict[str, str] = {}  # noqa: RUF012
    switches: tuple[str, ...] = ()  # Variables that the test sets to 1.

    def write(self, root):
        """Gives the folder to start in."""
        for name, text in self.files.items():
            path = path_of(root, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            text = text.replace("ROOT", str(root))
            if name.lower().endswith(".md"):
                text = f"{text}\n\n{mark_of(name)}\n".lstrip()
            elif path.exists():  # A client's own settings.
                own = path.read_text()
                is_json = path.suffix == ".json"
                text = (
                    json.dumps(json.loads(own) | json.loads(text)) if is_json else f"{text}\n{own}"
                )
            path.write_text(text)
        for name, target in self.links.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).symlink_to(target)
        (root / self.start).mkdir(parents=True, exist_ok=True)
        return root / self.start

    def said_to_load(self, root, sources, agent):
        """Those of its files that the JSON of `aimem sources` has the agent load whole."""
        loaded = {
            (root / file["path"]).resolve()
            for file in sources
            if any(load["agent"] == agent and not load["cut_at"] for load in file["loads"])
        }
        return {name for name in self.files if path_of(root, name).resolve() in loaded}


def path_of(root, name):
    return Path.home() / name[2:] if name.startswith("~/") else root / name


def mark_of(name):
    return f"Tickets start with Q{zlib.crc32(name.encode()):08x}."


def empty(*names):
    return dict.fromkeys(names, "")


def chosen(files):
    plugin = {"agents-md@builtin": {"options": {"instructionFiles": files}}}
    return {"~/.claude/settings.json": json.dumps({"pluginConfigs": plugin})}


_BOTH = empty("CLAUDE.md", "AGENTS.md")
_TRUSTED = 'projects = {"ROOT" = {trust_level = "trusted"}}'
_APPROVED = {"hasClaudeMdExternalIncludesApproved": True}
_FALLBACK = 'project_doc_fallback_filenames = ["TEAM.md"]\n'
_CODEX_OWN = "~/.codex/config.toml"
_FORMS = (
    "Read @a.md first.\n\nFollow @b.md: then ship.\n\nSee (@c.md) and `@d.md`.\n\n"
    "@team docs/e.md\n\n@./f.md\n\n```\n@g.md\n```\n\nEnd with @h.md."
)
_IMPORTED = empty("a.md", "b.md", "c.md", "d.md", "team docs/e.md", "f.md", "g.md", "h.md")

LAYOUTS = {
    "every usual name": Layout(
        _BOTH
        | empty("CLAUDE.local.md", ".claude/CLAUDE.md", "GEMINI.md")
        | empty(".github/copilot-instructions.md"),
        {
            "claude": "CLAUDE.md CLAUDE.local.md .claude/CLAUDE.md",
            "codex": "AGENTS.md",
            "gemini": "GEMINI.md",
            "opencode": "AGENTS.md",
            "hermes": "AGENTS.md",
            "copilot": "CLAUDE.md AGENTS.md GEMINI.md .github/copilot-instructions.md",
        },
    ),
    "only AGENTS.md, beside the user's own files": Layout(
        empty("AGENTS.md", ".claude/AGENTS.md", "~/.claude/CLAUDE.md", "~/.codex/AGENTS.md")
        | empty("~/.copilot/copilot-instructions.md"),
        {
            "claude": "AGENTS.md .claude/AGENTS.md ~/.claude/CLAUDE.md",
            "codex": "AGENTS.md ~/.codex/AGENTS.md",
            "opencode": "AGENTS.md ~/.claude/CLAUDE.md",
            "copilot": "AGENTS.md ~/.copilot/copilot-instructions.md",
        },
    ),
    "from a subfolder": Layout(
        _BOTH | empty("api/CLAUDE.md", "api/AGENTS.md", "web/CLAUDE.md", "api/src/db/AGENTS.md"),
        {
            "claude": "CLAUDE.md api/CLAUDE.md",
            "codex": "AGENTS.md api/AGENTS.md",
            "opencode": "AGENTS.md api/AGENTS.md",
            "hermes": "",
            "copilot": "CLAUDE.md AGENTS.md api/CLAUDE.md api/AGENTS.md",
        },
        start="api/src",
    ),
    "a subfolder's AGENTS.md under the root's CLAUDE.md": Layout(
        empty("CLAUDE.md", "api/AGENTS.md"),
        {"claude": "CLAUDE.md", "codex": "api/AGENTS.md"},
        start="api",
    ),
    "a CLAUDE.md above the checkout": Layout(
        empty("../CLAUDE.md", "../AGENTS.md", "AGENTS.md"),
        {"claude": "../CLAUDE.md", "codex": "AGENTS.md"},
    ),
    "an AGENTS.md above the checkout": Layout(
        empty("../AGENTS.md", "AGENTS.md"),
        {"claude": "../AGENTS.md AGENTS.md", "codex": "AGENTS.md"},
    ),
    "ways to write an import": Layout(
        dict.fromkeys(("CLAUDE.md", "AGENTS.md", "GEMINI.md"), _FORMS) | _IMPORTED,
        {
            "claude": "CLAUDE.md a.md b.md f.md h.md",
            "codex": "AGENTS.md",
            "gemini": "GEMINI.md a.md f.md",
            "copilot": "CLAUDE.md AGENTS.md GEMINI.md a.md b.md c.md f.md h.md",
        },
    ),
    "a chain of imports": Layout(
        {"CLAUDE.md": "@docs/1.md"} | {f"docs/{n}.md": f"@{n + 1}.md" for n in range(1, 7)},
        {"claude": "CLAUDE.md docs/1.md docs/2.md docs/3.md docs/4.md", "codex": ""},
    ),
    "the root's imports, from a subfolder": Layout(
        {"CLAUDE.md": "@steps.md\n\n@api/style.md", "api/CLAUDE.md": "@own.md\n\n@../up.md"}
        | empty("steps.md", "api/style.md", "api/own.md", "up.md"),
        {"claude": "CLAUDE.md api/CLAUDE.md api/style.md api/own.md", "codex": ""},
        start="api",
    ),
    "the root's imports, once they are approved": Layout(
        {
            "CLAUDE.md": "@steps.md",
            "steps.md": "",
            "~/.claude.json": json.dumps({"projects": {"ROOT": _APPROVED}}),
        },
        {"claude": "CLAUDE.md steps.md", "codex": ""},
        start="api",
    ),
    "exclusions in two layers": Layout(
        {
            ".claude/settings.json": '{"claudeMdExcludes": ["ROOT/CLAUDE.md"]}',
            "~/.claude/settings.json": '{"claudeMdExcludes": ["**/rules/old/**"]}',
        }
        | _BOTH
        | empty(".claude/rules/old/a.md", ".claude/rules/b.md"),
        {"claude": "AGENTS.md .claude/rules/b.md", "codex": "AGENTS.md"},
    ),
    "overrides": Layout(
        empty("AGENTS.md", "api/AGENTS.md", "api/AGENTS.override.md")
        | empty("~/.codex/AGENTS.md", "~/.codex/AGENTS.override.md"),
        {
            "claude": "AGENTS.md api/AGENTS.md",
            "codex": "AGENTS.md api/AGENTS.override.md ~/.codex/AGENTS.override.md",
        },
        start="api",
    ),
    "letter case": Layout(
        empty(".claude/claude.md", "Claude.md", "agents.md", ".claude/rules/a.MD"),
        {
            "claude": "",
            "codex": "",
            "hermes": "agents.md",
            "copilot": "Claude.md agents.md .claude/rules/a.MD",
        },
    ),
    "rules": Layout(
        {
            ".claude/rules/web.md": "---\npaths:\n  - web/**\n---",
            ".claude/rules/any.md": '---\npaths: ["**"]\n---',
            ".github/instructions/web.instructions.md": '---\napplyTo: "web/**"\n---',
            ".github/instructions/any.instructions.md": '---\napplyTo: "**"\n---',
        }
        | empty(".claude/rules/deep/all.md", "~/.claude/rules/own.md", "web/.claude/rules/a.md")
        | empty(".github/instructions/misnamed.md"),
        {
            "claude": ".claude/rules/any.md .claude/rules/deep/all.md ~/.claude/rules/own.md",
            "codex": "",
            "copilot": ".github/instructions/any.instructions.md .claude/rules/any.md "
            ".claude/rules/deep/all.md",
        },
    ),
    "a link": Layout(
        empty("docs/guide.md"),
        {"claude": "docs/guide.md", "codex": "docs/guide.md"},
        links={"CLAUDE.md": "docs/guide.md", "AGENTS.md": "CLAUDE.md"},
    ),
    "a moved memory folder": Layout(
        {".claude/settings.local.json": '{"autoMemoryDirectory": "~/kept"}'}
        | empty("~/kept/MEMORY.md", "~/kept/money.md"),
        {"claude": "~/kept/MEMORY.md", "codex": ""},
    ),
    "memory switched off": Layout(
        {
            "~/.claude/settings.json": '{"autoMemoryDirectory": "~/kept"}',
            ".claude/settings.json": '{"autoMemoryEnabled": false}',
        }
        | empty("~/kept/MEMORY.md", "~/.codex/memories/memory_summary.md"),
        {"claude": "", "codex": ""},
    ),
    "all of Claude's files switched off": Layout(
        {"~/.claude/settings.json": '{"autoMemoryDirectory": "~/kept"}'}
        | empty("AGENTS.md", "~/.claude/CLAUDE.md", ".claude/rules/a.md", "~/kept/MEMORY.md"),
        {"claude": ""},
        switches=("CLAUDE_CODE_DISABLE_CLAUDE_MDS",),
    ),
    "Claude's files switched off for OpenCode": Layout(
        empty("CLAUDE.md", "~/.claude/CLAUDE.md"),
        {"opencode": ""},
        switches=("OPENCODE_DISABLE_CLAUDE_CODE_PROMPT",),
    ),
    "both names chosen": Layout(
        _BOTH | chosen("claude-md-and-agents-md"), {"claude": "CLAUDE.md AGENTS.md"}
    ),
    "only CLAUDE.md chosen": Layout(empty("AGENTS.md") | chosen("claude-md"), {"claude": ""}),
    "only managed files chosen": Layout(
        _BOTH | empty(".claude/rules/a.md", "~/.claude/CLAUDE.md") | chosen("managed-only"),
        {"claude": ""},
    ),
    "a fallback name": Layout(
        {_CODEX_OWN: _FALLBACK} | empty("TEAM.md", "api/AGENTS.md", "api/TEAM.md"),
        {"claude": "api/AGENTS.md", "codex": "TEAM.md api/AGENTS.md"},
        start="api",
    ),
    "a fallback name in a trusted project": Layout(
        {".codex/config.toml": _FALLBACK, _CODEX_OWN: _TRUSTED, "TEAM.md": ""},
        {"claude": "", "codex": "TEAM.md"},
    ),
    "another root for Codex": Layout(
        {_CODEX_OWN: 'project_root_markers = ["go.mod"]', "api/go.mod": ""}
        | empty("AGENTS.md", "api/AGENTS.md"),
        {"claude": "AGENTS.md api/AGENTS.md", "codex": "api/AGENTS.md"},
        start="api/src",
    ),
    "past Codex's limit": Layout(
        {"AGENTS.md": "Be brief. " * 3000, "api/AGENTS.md": "Be kind. " * 400},
        {"claude": "AGENTS.md api/AGENTS.md", "codex": "AGENTS.md"},
        start="api",
    ),
    "more names for Gemini CLI": Layout(
        {".gemini/settings.json": '// Ours\n{"context": {"fileName": ["TEAM.md"]}}'}
        | empty("TEAM.md", "GEMINI.md"),
        {"gemini": "TEAM.md GEMINI.md"},
    ),
    "more files for OpenCode": Layout(
        {
            "opencode.jsonc": '// Ours\n{"instructions": ["guides/*.md", "STYLE.md"]}',
            "~/.config/opencode/opencode.json": '{"instructions": ["~/own.md"]}',
        }
        | empty("guides/a.md", "STYLE.md", "api/STYLE.md", "~/own.md"),
        {"opencode": "guides/a.md STYLE.md api/STYLE.md ~/own.md"},
        start="api",
    ),
    "more for Copilot CLI": Layout(
        empty("~/.copilot/instructions/own.instructions.md", "api/.github/copilot-instructions.md")
        | empty(".claude/CLAUDE.md", "api/.github/instructions/a.instructions.md"),
        {
            "copilot": "~/.copilot/instructions/own.instructions.md "
            "api/.github/copilot-instructions.md api/.github/instructions/a.instructions.md"
        },
        start="api",
    ),
    "our older comment": Layout(
        {"AGENTS.md": "See `a.py`. <!-- aimem: ignore -->"}, {"hermes": ""}
    ),
    "our comment": Layout(
        {"AGENTS.md": "See `a.py`. <!-- aimem: skip -->"}, {"hermes": "AGENTS.md"}
    ),
}
