"""The fixed SQL of the measured hot paths, which must not wait for Peewee's models or builder.

Those are a read, a hook, a keystroke in the app, and writes by the thousand. `{visible}` stands
for `Scope.visible`, and `IN (*)` for the values given to `Database.rows_in`.
"""

from aimem.store.base.model import GLOBAL, RAW_CAPTURES

NAMES = (
    *("id", "text", "tier", "state", "pinned", "rationale", "topics", "task", "kind", "details"),
    *("workspace", "source_path", "source_line", "source_end_line", "links", "anchors"),
    *("created_by", "created_at", "updated_by", "updated_at", "session", "git_commit"),
    *("confirmed_at", "expires_at", "pending", "conflicted", "context"),
)
# Fixed SQL calls the table `m`.
COLUMNS = ", ".join(f"m.{name}" for name in NAMES)

# A workspace's rows are numbered from `workspace.number << ROW_BITS`, so a range finds them.
ROW_BITS = 32

# Expiry needs no sweep: a memory is expired from the instant that its time comes.
# Each takes the present time as its one parameter.
_LAPSED = "(NOT m.pinned AND m.expires_at IS NOT NULL AND m.expires_at <= ?)"
IS_ACTIVE = f"(m.state = 'active' AND NOT {_LAPSED})"
STATE = f"(CASE WHEN m.state = 'active' AND {_LAPSED} THEN 'expired' ELSE m.state END)"


# Conditions on rows `m` of the `memory` table. Some repeat a partial index's own condition, such
# as `m.kind != 'note'`, which is what makes SQLite use that index.

# Ephemera that upkeep may change. A mirrored statement is its file's, whatever its tier.
LOOSE_EPHEMERA = "m.tier = 'ephemera' AND NOT m.pinned AND m.source_path IS NULL"
OLDEST_FIRST = "ORDER BY m.updated_at, m.number"
HELD = "m.state != 'active' AND m.state = 'held'"
# Statements that were mirrored together keep the order of their file.
NEWEST = "m.updated_at DESC, m.source_path, m.source_line, m.number DESC"
PINS_THEN_NEWEST = f"m.pinned DESC, {NEWEST}"
NOT_A_PROCEDURE = "(m.source_path IS NULL OR json_extract(m.details, '$.role') IS NULL)"
UNASKED = f"m.kind NOT IN {(*RAW_CAPTURES, 'handoff')} AND {NOT_A_PROCEDURE}"

# Opening the store, and finding memories.
META = "SELECT value FROM meta WHERE key = ?"
STORE_VERSION = (
    "SELECT k.value, CAST(r.value AS INTEGER) FROM meta AS k, meta AS r "
    "WHERE k.key = 'fingerprint_key' AND r.key = 'revision'"
)
ADVANCE_REVISION = "UPDATE meta SET value = value + 1 WHERE key = 'revision'"
CHECKOUT = (
    "SELECT c.number, c.signature, c.root_commit, c.origin, w.id, w.name, w.number "
    "FROM checkout AS c JOIN workspace AS w ON w.id = c.workspace WHERE c.root = ?"
)
ALL_CHECKOUTS = "SELECT root, common_dir, workspace FROM checkout"
OTHER_CHECKOUTS = "SELECT workspace, root FROM checkout WHERE workspace != ? ORDER BY number"
UNFINISHED = "(finished_by IS NULL OR (SELECT undone FROM batch WHERE id = finished_by))"
STARTED_TASK = f"SELECT task FROM checkout WHERE number = ? AND {UNFINISHED}"
LINKING = "m.links IS NOT NULL AND instr(m.links, ?)"
CONTRADICTING = "m.links IS NOT NULL AND instr(m.links, '\"contradicts\"')"
FORM_OF_SOURCE = "SELECT form, read_only FROM source_file WHERE checkout = ? AND path = ?"
SOURCE_DIGESTS = "SELECT path, digest FROM source_file WHERE checkout = ?"
IDS_BETWEEN = (
    "SELECT m.id FROM memory AS m INDEXED BY memory_id_workspace_checkout "
    "WHERE m.id >= ? AND m.id < ? AND {visible} LIMIT ?"
)
STATEMENTS_OF = "m.source_path IS NOT NULL AND m.source_path = ?"

# Searching.
POSTINGS = (
    "SELECT json_group_array(rowid) FROM search_text "
    "WHERE search_text MATCH ? AND rowid >= ? AND rowid < ?"
)
# Of the latest matches, those nearest to a size. The last three: its mask, the size and its bits.
WORDED_ALIKE = (
    "SELECT m.id, e.text FROM (SELECT posting FROM (SELECT rowid AS posting FROM search_text "
    "WHERE search_text MATCH ?1 AND rowid >= ?2 AND rowid < ?3 ORDER BY rowid DESC LIMIT 300) "
    "ORDER BY abs((posting & ?4) - ?5) LIMIT 16) "
    "CROSS JOIN search_entry AS e ON e.number = posting >> ?6 "
    "CROSS JOIN memory AS m ON m.number = e.number"
)
INDEX_TOTALS = "SELECT workspace, entries, size FROM search_total"
PINNED_NUMBERS = "SELECT number FROM memory WHERE pinned"
NUMBERS_BY_TASK = (
    "SELECT task, json_group_array(number) FROM memory WHERE task IS NOT NULL GROUP BY 1"
)
WORDS_BETWEEN = (
    "SELECT group_concat(word, ' ') FROM search_word "
    "WHERE word >= ? AND word < ? AND length(word) BETWEEN ? AND ?"
)
WORDS_BEGINNING = (
    "SELECT word FROM json_each(?) CROSS JOIN search_word ON word >= value AND word < value || ?"
)
LISTED_WORDS = "SELECT word FROM json_each(?) CROSS JOIN search_word ON word = value"
SHORTER_STEMS = (
    "SELECT DISTINCT stem FROM json_each(?) CROSS JOIN search_word ON stem = value "
    "WHERE +word > ? AND +word < ?"
)
ENTRIES_WHERE = (
    "SELECT m.number, m.id, m.pinned, m.task, m.updated_at, e.size, e.text, e.extra "
    "FROM json_each(?) AS wanted CROSS JOIN memory AS m ON m.number = wanted.value "
    "CROSS JOIN search_entry AS e ON e.number = m.number WHERE "
)
LACKS_A_VECTOR = (
    "NOT EXISTS (SELECT 1 FROM search_vector AS v WHERE v.number = m.number AND v.model = ?)"
)
MISSING_VECTORS = (
    f"SELECT number FROM memory AS m WHERE {{visible}} AND {LACKS_A_VECTOR} ORDER BY 1 DESC"
)
# Another process may have embedded it since it was found missing.
STILL_MISSING_VECTORS = (
    f"SELECT number, text, rationale FROM memory AS m WHERE {LACKS_A_VECTOR} AND number IN (*)"
)
# The memory may have been edited or purged while the model was at work.
INSERT_VECTOR = (
    "INSERT OR IGNORE INTO search_vector (number, model, passages) "
    "SELECT number, ?, ? FROM memory WHERE number = ? AND text = ? AND rationale IS ?"
)
LAST_VECTOR = "SELECT max(id) FROM search_vector"
VECTOR_IDS = (
    "SELECT json_group_array(id) FROM search_vector WHERE number >= ? AND number < ? AND model = ?"
)
VECTORS = "SELECT id, number, passages FROM search_vector WHERE id IN (*)"

# The app's lists.
IN_ORDER = "FROM json_each(?) AS wanted CROSS JOIN memory AS m ON m.number = wanted.value"
STATEMENTS_BY_FILE = "SELECT path, count(*) FROM statement WHERE checkout = ? GROUP BY path"
NUMBERS_OF_ID = "SELECT number FROM memory WHERE id = ?"
SHARING_A_TAG = (
    "SELECT m.number FROM search_tag AS t CROSS JOIN memory AS m USING (number) "
    f"WHERE t.kind = ? AND t.name = ? AND m.id != ? AND {{visible}} AND {IS_ACTIVE} "
    "ORDER BY t.number DESC LIMIT ?"
)
LAST_EXPIRY = "SELECT max(expires_at) FROM memory WHERE expires_at IS NOT NULL AND expires_at <= ?"
NUMBERS_OF_IDS = "SELECT number, id FROM memory WHERE id IN (*)"

# A repeated `verify`.
LAST_EVENT = "SELECT max(seq) FROM event"
SUBJECTS_SINCE = "SELECT subject FROM event WHERE seq > ?"

# The brief, and what hooks capture and tidy.
ACTIVE_HANDOFFS = f"m.kind != 'note' AND m.kind = 'handoff' AND {IS_ACTIVE}"
SESSION_SUMMARIES = (
    "m.kind != 'note' AND m.kind = 'summary' AND m.session IS NOT NULL AND NOT m.pinned"
)
SESSION_CAPTURE = (
    "m.kind != 'note' AND m.kind = ? AND m.session IS ? AND m.created_by = ? AND m.task IS ? "
    f"AND m.tier = 'ephemera' AND NOT m.pinned AND {STATE} IN ('active', 'held')"
)
# A line that was expired still stands in its file, and may need correcting.
_NOTES_TAGGED = (
    "FROM json_each(?) AS wanted CROSS JOIN search_tag AS t ON t.kind = '{}' "
    "AND t.name = wanted.value CROSS JOIN memory AS m USING (number) WHERE {{visible}} "
    "AND m.kind IN ('note', 'outcome') AND (m.state = 'active' OR m.source_path IS NOT NULL) "
    f"AND {NOT_A_PROCEDURE}"
)
NAMING = (
    f"SELECT m.id, t.name {_NOTES_TAGGED.format('file')} "
    "ORDER BY wanted.key, m.pinned DESC, t.number DESC LIMIT ?"
)
# The others have their symbols' files among their tags.
USING_NAMES = (
    f"SELECT DISTINCT m.id {_NOTES_TAGGED.format('name')} AND m.anchors IS NULL "
    "ORDER BY length(t.name) DESC LIMIT ?"
)
NAMES_INSIDE = (
    "m.source_path IS NULL AND "
    "m.number IN (SELECT number FROM search_tag WHERE kind = 'file' AND name = ? UNION ALL "
    "SELECT number FROM search_tag WHERE kind = 'file' AND name > ? || '/' AND name < ? || '0')"
)
LATEST = "ORDER BY m.number DESC LIMIT 200"
GLOBAL_IDS = f"SELECT id FROM memory WHERE workspace = '{GLOBAL}'"
FACTS_BY_FILE = (
    "SELECT m.source_path, count(*) FROM memory AS m INDEXED BY memory_mirrored "
    "WHERE m.source_path IS NOT NULL AND m.tier = 'fact' AND {condition} GROUP BY 1"
)
DISMISSED_KEYS = (
    "SELECT key FROM dismissal "
    "WHERE workspace = ? AND batch NOT IN (SELECT id FROM batch WHERE undone)"
)
CHAIN_LENGTH = "SELECT count(*) FROM event WHERE workspace = ? AND subject = ?"
IDLE_EPHEMERA = (
    "m.task IS NOT NULL AND m.task = ? AND m.tier = 'ephemera' AND NOT m.pinned "
    "AND m.source_path IS NULL AND m.kind != 'handoff' "
    "AND (m.state = 'hibernated' OR m.state = 'active' AND m.expires_at > ?)"
)
# Spelt as in the partial indexes, or SQLite would not use them.
OPEN_FAILURE = "m.kind = 'failure' AND json_extract(m.details, '$.open')"
SIGNATURE = "json_extract(m.details, '$.signature')"
TASK_LAST_ACTIVE = (
    "SELECT ifnull(max(time), 0) FROM ("
    "SELECT max(updated_at) AS time FROM memory INDEXED BY memory_in_task "
    "WHERE workspace = ?1 AND task IS NOT NULL AND task = ?2 "
    "UNION ALL SELECT time FROM resumption WHERE workspace = ?1 AND task = ?2)"
)
OUTCOMES = "m.kind != 'note' AND m.kind = 'outcome' AND m.state != 'held'"
AWAITING_SUCCESS = f"{OPEN_FAILURE} AND m.state != 'held' AND ({IS_ACTIVE} OR m.created_at > ?)"
WITH_CAUSE = f"m.kind = 'failure' AND {SIGNATURE} = ? AND m.state != 'held'"
CAUSES = (
    "SELECT json_extract(details, '$.signature') AS signature, "
    "count(*), min(json_extract(details, '$.learned') IS NOT NULL) "
    "FROM memory INDEXED BY memory_signature "
    "WHERE kind = 'failure' AND workspace = ? AND signature IS NOT NULL GROUP BY signature"
)
LESSONS = "m.kind != 'note' AND m.kind = 'lesson'"
RECENT_CAPTURES = (
    "m.tier = 'ephemera' AND m.kind IN ('goal', 'edits', 'message', 'failure') "
    "AND m.state = 'active' AND m.session IS NOT NULL AND m.updated_at > ?"
)
EPHEMERA_SIZES = (
    "SELECT m.id, length(CAST(m.text AS BLOB)) FROM memory AS m "
    f"WHERE m.workspace = ? AND {LOOSE_EPHEMERA} AND ({IS_ACTIVE} OR m.state = 'hibernated') "
    "ORDER BY m.kind = 'note' DESC, "
    "(m.kind = 'note' AND m.created_by = ?) DESC, m.updated_at DESC, m.number DESC"
)
LAST_SWEEP = "SELECT time FROM sweep WHERE workspace = ?"
SPENT_EPHEMERA = (
    "SELECT m.workspace, m.id, "
    "max(max(e.time), CASE WHEN m.state IN ('active', 'held') THEN m.expires_at ELSE 0 END), "
    "max(e.author = ?), "
    "json_extract(m.details, '$.signature') IS NOT NULL "
    "AND json_extract(m.details, '$.learned') IS NULL "
    "FROM memory AS m JOIN event AS e ON e.workspace = m.workspace AND e.subject = m.id "
    f"WHERE {{visible}} AND {LOOSE_EPHEMERA} AND m.pending IS NULL "
    f"AND ({STATE} IN ('expired', 'superseded') "
    "OR m.state = 'held' AND m.kind != 'note' AND m.expires_at <= ?) "
    "GROUP BY m.number HAVING NOT max(e.synced)"
)
CITING_NOTES = "m.links IS NOT NULL AND m.kind = 'note' AND +m.tier != 'ephemera'"
LIVE_TASKS = (
    "SELECT DISTINCT task FROM memory WHERE workspace = ? AND tier = 'ephemera' "
    "AND state = 'active' AND task IS NOT NULL"
)
NOTE_RESUMPTION = "INSERT OR REPLACE INTO resumption VALUES (?, ?, ?)"
TASK_EPHEMERA = f"m.task = ? AND m.workspace = ? AND {LOOSE_EPHEMERA} AND {IS_ACTIVE}"
START_TASK = "UPDATE checkout SET task = ?, finished_by = NULL WHERE number = ?"
FINISH_TASK = (
    f"UPDATE checkout SET finished_by = ? WHERE workspace = ? AND task = ? AND {UNFINISHED}"
)
STARTED_TASKS = (
    f"SELECT task FROM checkout WHERE workspace = ? AND task IS NOT NULL AND {UNFINISHED}"
)
RESUMPTIONS = "SELECT task, time FROM resumption WHERE workspace = ?"
IN_TASKS = f"m.task IS NOT NULL AND ({IS_ACTIVE} OR m.state = 'hibernated')"
UNPINNED_CONFLICTS = "m.conflicted AND NOT m.pinned"

# Writing events and their rows, as an import, a mirror or a sync does by the thousand.
INSERT_BATCH = (
    "INSERT INTO batch (id, workspace, author, time, label, beyond_events) "
    "VALUES (?, ?, ?, ?, ?, ?) "
    "ON CONFLICT (id) DO UPDATE SET beyond_events = beyond_events OR ?6"
)
NTH_RECENT_BATCH = (
    "SELECT time FROM batch WHERE workspace = ? AND author = ? AND time > ? AND time <= ? "
    "ORDER BY time DESC LIMIT 1 OFFSET ?"
)
EVENTS_OF = "SELECT {columns} FROM event WHERE workspace = ? AND subject IN (*)"
INSERT_FINGERPRINT = "INSERT OR IGNORE INTO fingerprint VALUES (?)"
FINGERPRINTS = "SELECT digest FROM fingerprint"
STATEMENTS = (
    "SELECT id, checkout, path, line, end_line, fields, author, time FROM statement "
    "WHERE workspace = ? AND id IN (*)"
)
ALIASES = (
    "SELECT id, min(local) FROM alias WHERE trusted AND workspace = ? AND id IN (*) GROUP BY id"
)
MEMORY_ROWS = (
    f"SELECT m.number, m.checkout, {COLUMNS} FROM memory AS m "
    "WHERE +m.workspace = ? AND m.id IN (*)"
)
PRUNED_COPIES = (
    "SELECT DISTINCT workspace, id FROM memory WHERE instr(details, '\"copy_of\"') AND id IN (*)"
)
DELETE_MEMORY = "DELETE FROM memory WHERE number = ?"
WORKSPACE_NUMBER = "SELECT number FROM workspace WHERE id = ?"
LAST_NUMBER = "SELECT max(number) FROM memory WHERE number >= ? AND number < ?"
ALL_SUBJECTS = (
    "SELECT * FROM (SELECT workspace, id FROM statement ORDER BY path, line) "
    "UNION ALL SELECT * FROM (SELECT workspace, subject FROM event ORDER BY seq) "
    "UNION ALL SELECT workspace, id FROM memory"
)
DELETE_STATEMENT = "DELETE FROM statement WHERE workspace = ? AND id = ? AND checkout = ?"
INSERT_WORDING = "INSERT OR REPLACE INTO wording VALUES (?, ?, ?, ?)"
DELETE_CHAIN = "DELETE FROM event WHERE workspace = ? AND subject = ?"
ONE_EVENT = "workspace = ? AND subject = ? AND id = ?"
FILL_PAYLOAD = f"UPDATE event SET salt = ?, payload = ? WHERE {ONE_EVENT}"
TRUST_EVENT = f"UPDATE event SET trusted = 1 WHERE {ONE_EVENT}"
DELETE_RECEIPTS = "DELETE FROM receipt WHERE event = ?"
INSERT_RECEIPT = "INSERT OR IGNORE INTO receipt VALUES (?, ?)"
WORKSPACES_OF_IDS = "SELECT id, workspace FROM memory WHERE id IN (*)"
INSERT_ALIAS = "INSERT OR IGNORE INTO alias VALUES (?, ?, ?, ?, ?)"
MARK_SYNCED = f"UPDATE event SET synced = 1 WHERE {ONE_EVENT} AND NOT synced"

# Keeping the search index.
SEARCH_ENTRIES = "SELECT number, size, text, extra, repeated FROM search_entry WHERE number IN (*)"
SET_STEMMER = "INSERT OR REPLACE INTO meta VALUES ('stemmer', ?)"
CLEAR_POSTINGS = "INSERT INTO search_text (search_text) VALUES ('delete-all')"
INSERT_ENTRY = (
    "INSERT INTO search_entry (number, size, text, extra, repeated) VALUES (?, ?, ?, ?, ?)"
)
INSERT_TAG = "INSERT INTO search_tag (kind, name, number) VALUES (?, ?, ?)"
INSERT_POSTING = "INSERT INTO search_text (rowid, text, extra, repeated) VALUES (?, ?, ?, ?)"
DELETE_POSTING = (
    "INSERT INTO search_text (search_text, rowid, text, extra, repeated) "
    "VALUES ('delete', ?, ?, ?, ?)"
)
COUNT_ENTRIES = (
    "INSERT INTO search_total (workspace, entries, size) VALUES (?1, ?2, ?3) "
    "ON CONFLICT (workspace) DO UPDATE SET entries = entries + ?2, size = size + ?3"
)
INSERT_WORD = "INSERT OR IGNORE INTO search_word (word, stem) VALUES (?, ?)"
DROP_UNUSED_WORD = (
    "DELETE FROM search_word WHERE stem = ? "
    "AND NOT EXISTS (SELECT 1 FROM search_text WHERE search_text MATCH ?)"
)
MEMORIES_AFTER = (
    f"SELECT m.number, {COLUMNS} FROM memory AS m WHERE m.number > ? ORDER BY 1 LIMIT ?"
)

# Peewee's builder has no UPDATE OR IGNORE.
MOVE_ROWS = 'UPDATE OR IGNORE "{table}" SET workspace = ? WHERE workspace = ?'
