"""A made-up team's work, played through the hooks' own entry points on a real store and repository.

It keeps its own record of what was said, which is what the brief is judged against.
"""

import random
from dataclasses import dataclass, field

from aimem.store.agents.vendor import SessionEvent

AGENTS = ("claude", "codex", "gemini")
AREAS = ("auth", "billing", "cart", "search", "mail", "admin", "stock", "tax", "users", "api")
FILES = [
    f"src/{area}/{area}_{part}.py" for area in AREAS for part in ("model", "view", "jobs", "db")
]
_NOUNS = """cache queue retry token index batch order price stock limit schema worker timeout locale
    session invoice refund coupon export import cursor webhook ledger quota audit region shard"""
_WORDS = _NOUNS.split()
# Faults of the machine, which come back: a command, its error, and what puts it right.
_FAULTS = [
    *(
        (
            f"python -m {name}",
            f"ModuleNotFoundError: No module named '{name}'",
            f"pip install {name}",
        )
        for name in _WORDS[:12]
    ),
    ("make migrate", "psql: error: connection refused", "docker compose up -d db"),
    ("npm run build", "sh: vite: command not found", "npm ci"),
    ("git push", "error: failed to push some refs", "git pull --rebase"),
]
_MOST_OPEN_TASKS = 3
_STAYS_ON_TASK = 0.7
_SESSION_DIES = 0.1


@dataclass
class Task:
    name: str
    files: list[str]
    sessions_left: int
    decisions: list[str] = field(default_factory=list)  # Ids, as are the next two.
    progress: str | None = None
    failure: str | None = None
    failing: str | None = None  # The command.


class Team:
    def __init__(self, store, repo, clock, seed):
        self.store, self.repo, self.clock = store, repo, clock
        self.random = random.Random(seed)
        self.pins, self.decisions, self.lasting = [], [], []
        self.about = {file: [] for file in FILES}
        self._open, self._task, self._count = [], None, 0

    def begin_session(self):
        """Check out the next task. Gives the agent's store, and the files that it will edit."""
        self._count += 1
        if self._task not in self._open or self.random.random() > _STAYS_ON_TASK:
            self._task = self._next_task()
        self.repo.git("switch", "-q", self._task.name)
        agent = self.store.acting_as(self.random.choice(AGENTS), f"session-{self._count}")
        # Now and then a session strays into a file that nothing foretold.
        stray = [self.random.choice(FILES)] if self.random.random() < 0.3 else []
        return agent, [*self.random.sample(self._task.files, 2), *stray]

    def needs(self, files):
        """What the session that is starting would want to know, by kind, as ids."""
        task, pick = self._task, self.random.sample
        return {
            "pins": self.pins,
            "the task's decisions": task.decisions,
            "where the task stopped": list(filter(None, [task.progress, task.failure])),
            "notes on the files it will edit": [id for f in files for id in self.about[f][-2:]],
            "two of the last twenty notes": pick(self.lasting[-20:], min(len(self.lasting), 2)),
            "any one note": pick(self.lasting, min(len(self.lasting), 1)),
        }

    def work(self, agent, files):
        task, chance = self._task, self.random.random
        for _ in range(self.random.randint(2, 8)):
            self._hear(agent, "prompt", text=self._prose(20))
            self._turn(agent, self.random.choice(files))
            self._hear(agent, "message", text=self._prose(80))
        if chance() < 0.6:
            self._decide(agent, self.random.choice(files))
        if chance() < 0.6:
            self._learn(agent, self.random.choice(files) if chance() < 0.7 else None)
        if chance() < 0.02:
            self.pins.append(self.store.add(f"Always {self._prose(10)}", pinned=True).id)
        task.progress = agent.add(f"Left to do: {self._prose(15)}", tier="ephemera").id
        self.repo.commit()
        task.sessions_left -= 1
        if not task.sessions_left:
            self._finish(agent)
        if chance() > _SESSION_DIES:
            self._hear(agent, "end")

    def _next_task(self):
        if len(self._open) == _MOST_OPEN_TASKS or (self._open and self.random.random() < 0.5):
            return self.random.choice(self._open)
        # A few files draw most of the work.
        weights = [1 / rank for rank in range(1, len(FILES) + 1)]
        files = {*self.random.choices(FILES, weights, k=3), *self.random.sample(FILES, 2)}
        task = Task(f"task-{self._count}", sorted(files), self.random.randint(1, 12))
        self.repo.git("branch", task.name, "main")
        self._open.append(task)
        return task

    def _turn(self, agent, file):
        task, chance = self._task, self.random.random
        self.repo.write({file: f"{self.repo.read(file)}# {self._prose(5)}\n"})
        self._hear(agent, "edit", files=(file,))
        if chance() < 0.1:
            command, error, remedy = self.random.choice(_FAULTS)
            self._fail(agent, command, error)
            self._hear(agent, "success", command=remedy)
            self._hear(agent, "success", command=command)
        command = task.failing or f"pytest tests/test_{file.rpartition('/')[2]}"
        if chance() < 0.4:
            self._fail(agent, command, f"E   AssertionError: {self._prose(6)}")
            task.failing = command
            task.failure = self.store.search(f"task:{task.name} is:active", limit=1)[0].id
        else:
            self._hear(agent, "success", command=command)
            task.failing = task.failure = None

    def _fail(self, agent, command, error):
        frames = range(self.random.randint(3, 20))
        trace = [f"{self.random.choice(FILES)}:{n}: in {self._prose(4)}" for n in frames]
        self._hear(agent, "failure", command=command, text="\n".join([*trace, error]), exit_code=1)

    def _decide(self, agent, file):
        text, why = f"In {file}, {self._prose(12)}", self._prose(10)
        id = agent.add(text, tier="decision", rationale=why).id
        for record in (self._task.decisions, self.decisions, self.lasting, self.about[file]):
            record.append(id)

    def _learn(self, agent, file):
        id = agent.add(f"{file or 'Everywhere'}: {self._prose(16)}").id
        self.lasting.append(id)
        if file:
            self.about[file].append(id)

    def _finish(self, agent):
        """One task in ten is abandoned, without a word to the store."""
        self._open.remove(self._task)
        if self.random.random() < 0.9:
            agent.tasks.done(self._prose(15))
            self.repo.git("switch", "-q", "main")
            self.repo.git("merge", "-q", "--no-ff", "-X", "theirs", self._task.name)

    def _hear(self, agent, kind, **fields):
        self.clock.advance("1m")
        agent.sessions.capture(SessionEvent(kind, **fields))
        agent.sessions.flush()

    def _prose(self, words):
        return " ".join(self.random.choices(_WORDS, k=words))
