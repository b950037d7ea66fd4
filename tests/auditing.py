"""A repository whose prose has gone false, for the tests of each way to audit it."""

NOTES = """\
# Shop

## Uploads

- Uploads are retried briefly before they fail.
- Invoices are rounded half to even.
- Prefer small pull requests.
"""
UPLOAD = """\
MAX_RETRIES = {}


def send(upload):
    for attempt in range(MAX_RETRIES):
        if upload.push():
            return
"""
RETRIED = "Uploads are retried briefly before they fail."
REWORDED = "Uploads are retried at length before they fail."


def drift(repo):
    """Makes the first statement false, and gives the commit that did."""
    invoices = "def rounded(invoice):\n    return round(invoice.total, 2)\n"
    repo.commit({"CLAUDE.md": NOTES, "upload.py": UPLOAD.format(3), "invoices.py": invoices})
    return repo.commit({"upload.py": UPLOAD.format(5)}, "Try harder")


def answer(id, verdict="false", **others):
    said = {"path": "upload.py", "quote": "MAX_RETRIES = 5", "why": "It is five now."}
    return {"context_id": id, "verdict": verdict, **said, "text": REWORDED} | others
