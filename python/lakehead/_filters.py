"""Another engine's filter, in the tuples that the native engine reads.

("and", filter, ...), ("or", filter, ...), ("not", filter)
(operator, column, values), where the operator is = <> < <= > >= or "in", and the values are
    Arrow data with one column
("null", column), ("prefix", column, text)
("keys", names, function), where the function gives a column of truths for a batch of keys
"""

Filter = tuple[object, ...]

UNKNOWN: Filter = ("unknown",)
