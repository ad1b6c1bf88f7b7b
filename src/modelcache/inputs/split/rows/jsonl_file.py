"""JSON Lines. An answer is added to the line's own text, so that its numbers and escapes stay as they were written."""

import json
from collections.abc import Iterator
from typing import Any

from modelcache.base import jsontext
from modelcache.inputs.split.rows.table import ERROR, RESPONSE, Lines, Record, free_names


class JsonLinesTable:
    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        self._line_end = "\r\n" if next(iter(lines), "").endswith("\r\n") else "\n"
        self.columns: dict[str, None] = {}
        first_fault, has_object = None, False
        for record in self.records():
            if record.fields is not None:
                self.columns.update(dict.fromkeys(record.fields))
                has_object = True
            elif record.fault and not first_fault:
                first_fault = record
                if not has_object and record.text.lstrip().startswith("["):
                    raise lines.refusal(record.line, "it starts a JSON array; put one object on a line: jq -c '.[]'")
        if first_fault and not has_object:
            raise lines.refusal(first_fault.line, first_fault.fault)
        self._response, self._error = self.added = free_names([RESPONSE, ERROR], self.columns)

    def records(self) -> Iterator[Record]:
        for number, line in enumerate(self._lines, 1):
            text = line.rstrip("\r\n")
            if (fault := self._lines.fault_in(text)) or not text.strip():
                yield Record(number, text, fault=fault)
                continue
            try:
                if not isinstance(fields := jsontext.loads(text), dict):
                    raise ValueError("it is another kind of value")
            except ValueError as error:
                why = f"{error.msg}: column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
                yield Record(number, text, fault=f"the line is not one JSON object ({why})")
            else:
                # The order of an object's keys means nothing, and some programs write another each time.
                yield Record(number, text, json.loads(json.dumps(fields, sort_keys=True)))

    def head(self) -> str:
        return ""

    def written(self, record: Record, response: Any, error: str) -> str:
        if record.fault:
            text = record.text.encode(errors="surrogateescape").decode(errors="backslashreplace")
            return jsontext.one_line({"line": text, self._error: error}) + self._line_end
        if record.fields is None:
            return record.text + self._line_end
        added = jsontext.one_line({self._response: response, **({self._error: error} if error else {})})
        return f"{record.text.rstrip().removesuffix('}')}{',' if record.fields else ''}{added[1:]}{self._line_end}"

    def response_in(self, added: jsontext.Json) -> Any:
        return added[self._response]
