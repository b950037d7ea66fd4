"""A memory as the JSON object that commands print and `import` reads."""

from typing import Any

from aimem.store.base.model import Memory


def memory_json(memory: Memory) -> dict[str, Any]:
    form: dict[str, Any] = {
        "context_id": memory.id,
        "tier": memory.tier,
        "state": memory.state,
        "pinned": memory.pinned,
        "text": memory.text,
    }
    if memory.tier == "decision":
        form["decision"] = memory.text
    form |= {
        "rationale": memory.rationale,
        "topics": list(memory.topics),
        "task": memory.task,
        "updated_by": memory.updated_by,
        "timestamp": memory.updated_at,
        "expires_at": memory.expires_at,
        "source": memory.source._asdict() if memory.source else None,
        "links": [link._asdict() for link in memory.links],
        "check": {
            "status": memory.check.status,
            "findings": [finding._asdict() for finding in memory.check.findings],
        },
        "kind": memory.kind,
        "global": memory.is_global,
        "created_by": memory.created_by,
        "created_at": memory.created_at,
        "confirmed_at": memory.confirmed_at,
        "session": memory.session,
        "pending": memory.pending._asdict() if memory.pending else None,
        "conflicted": memory.conflicted,
    }
    if memory.match and memory.match.excerpt:
        form["excerpt"] = memory.match.excerpt
    if memory.match and memory.match.reasons:
        form["explain"] = {"score": memory.match.score, "reasons": list(memory.match.reasons)}
    return form
