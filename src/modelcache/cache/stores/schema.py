"""The tables of a gate's database, as the steps that lead to each version. A new database takes them all."""

_FIRST = (
    "CREATE TABLE modelcache_schema (version INTEGER NOT NULL)",
    "INSERT INTO modelcache_schema VALUES (1)",
    # The entry comes last, so that reading the other columns never has to step over it.
    """CREATE TABLE responses (
        namespace WORD, key WORD, created_at WORD, used_at SECONDS, size BIGINT NOT NULL, entry BYTES NOT NULL,
        PRIMARY KEY (namespace, key))""",
    "CREATE INDEX responses_by_age ON responses (created_at, size)",
    """CREATE TABLE model_versions (
        namespace WORD, route WORD, version WORD, seen_at SECONDS, PRIMARY KEY (namespace, route, version))""",
    "CREATE TABLE last_keys (namespace WORD, name WORD, key WORD, used_at SECONDS, PRIMARY KEY (namespace, name))",
    """CREATE TABLE tallies (
        namespace WORD, day WORD, job WORD, prompt WORD, reason WORD, cause WORD, result WORD,
        requests BIGINT NOT NULL, rejected BIGINT NOT NULL, tokens BIGINT NOT NULL, seconds SECONDS, used_at SECONDS,
        PRIMARY KEY (namespace, day, job, prompt, reason, cause, result))""",
    "CREATE TABLE leases (name WORD PRIMARY KEY, holder WORD, expires_at SECONDS)",
    "CREATE TABLE daily_calls (caller WORD, day WORD, calls BIGINT NOT NULL, PRIMARY KEY (caller, day))",
    "CREATE TABLE turns (name WORD PRIMARY KEY, next_at SECONDS)",
)
_SECOND = (
    "ALTER TABLE model_versions ADD COLUMN replies BIGINT NOT NULL DEFAULT 0",
    "ALTER TABLE model_versions ADD COLUMN after_versions WORD DEFAULT '{}'",
    "ALTER TABLE responses ADD COLUMN expires INTEGER NOT NULL DEFAULT 1",
    # All that comes before this field in an entry of format 1 has a fixed width.
    """UPDATE responses SET expires = 0 WHERE substr(entry, 140, 23) = CAST('"max_age_seconds": null' AS BYTES)""",
    "CREATE INDEX responses_that_expire ON responses (created_at) WHERE expires = 1",
    "UPDATE modelcache_schema SET version = 2",
)
# `tallies` stays, and is still read: replicas of an earlier release write to it until they are replaced.
_THIRD = (
    """CREATE TABLE counts (
        namespace WORD, name WORD, used_at SECONDS, job WORD, prompt WORD, reason WORD, cause WORD, result WORD,
        requests BIGINT NOT NULL, rejected BIGINT NOT NULL, calls DOUBLE PRECISION NOT NULL, seconds SECONDS,
        tokens BIGINT NOT NULL, output_tokens BIGINT NOT NULL, cached_tokens BIGINT NOT NULL,
        cache_write_tokens BIGINT NOT NULL, unmeasured BIGINT NOT NULL, size BIGINT NOT NULL,
        version WORD, route WORD, model WORD, endpoint WORD, price WORD,
        PRIMARY KEY (namespace, name))""",
    "UPDATE modelcache_schema SET version = 3",
)
STEPS = (_FIRST, _SECOND, _THIRD)
DATABASE_VERSION = len(STEPS)
