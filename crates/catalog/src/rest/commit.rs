//! A commit as a REST catalog takes it: what must still hold of the table, and what is to change.

use serde_json::{Value as Json, json};

const MAIN: &str = "main";

/// The requirements and the updates that lead from the metadata `base` to `next`. A new table's base is null.
pub(super) fn difference(base: &Json, next: &Json) -> Json {
    let (mut updates, is_new) = (Vec::new(), base.is_null());
    let mut update = |action: &str, mut fields: Json| {
        fields["action"] = action.into();
        updates.push(fields);
    };
    if is_new {
        update("assign-uuid", json!({"uuid": next["table-uuid"]}));
        update(
            "upgrade-format-version",
            json!({"format-version": next["format-version"]}),
        );
    }
    let mut current = next["current-schema-id"].clone();
    for schema in lacking(next, base, "schemas", "schema-id") {
        update(
            "add-schema",
            json!({"schema": schema, "last-column-id": next["last-column-id"]}),
        );
        current = LAST_ADDED.into();
    }
    if next["current-schema-id"] != base["current-schema-id"] {
        update("set-current-schema", json!({"schema-id": current}));
    }
    if is_new {
        update("add-spec", json!({"spec": next["partition-specs"][0]}));
        update("set-default-spec", json!({"spec-id": LAST_ADDED}));
        update(
            "add-sort-order",
            json!({"sort-order": next["sort-orders"][0]}),
        );
        update(
            "set-default-sort-order",
            json!({"sort-order-id": LAST_ADDED}),
        );
        update("set-location", json!({"location": next["location"]}));
    }
    let properties = |file: &Json| file["properties"].as_object().cloned().unwrap_or_default();
    let (old, mut new) = (properties(base), properties(next));
    let removed = Vec::from_iter(old.keys().filter(|name| !new.contains_key(*name)));
    if !removed.is_empty() {
        update("remove-properties", json!({"removals": removed}));
    }
    new.retain(|name, value| old.get(name) != Some(value));
    update("set-properties", json!({"updates": new}));
    for snapshot in lacking(next, base, "snapshots", "snapshot-id") {
        update("add-snapshot", json!({"snapshot": snapshot}));
    }
    let mut branch = next["refs"][MAIN].clone();
    branch["ref-name"] = MAIN.into();
    update("set-snapshot-ref", branch);
    let expired = Vec::from_iter(
        lacking(base, next, "snapshots", "snapshot-id").map(|snapshot| &snapshot["snapshot-id"]),
    );
    if !expired.is_empty() {
        update("remove-snapshots", json!({"snapshot-ids": expired}));
    }
    json!({"requirements": requirements(base, !expired.is_empty()), "updates": updates})
}

/// Stands for the id that the catalog has given to what an earlier update added.
const LAST_ADDED: i32 = -1;

/// A commit that `expires` snapshots must not find a branch or a tag moved to one of them.
fn requirements(base: &Json, expires: bool) -> Vec<Json> {
    if base.is_null() {
        return vec![json!({"type": "assert-create"})];
    }
    let at = |name: &str| json!({"type": "assert-ref-snapshot-id", "ref": name, "snapshot-id": base["refs"][name]["snapshot-id"]});
    let others = base["refs"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, _)| expires && *name != MAIN);
    let mut main = at(MAIN);
    main["snapshot-id"] = base["current-snapshot-id"]
        .as_i64()
        .filter(|&id| id != -1)
        .into();
    let own = [
        json!({"type": "assert-table-uuid", "uuid": base["table-uuid"]}),
        json!({"type": "assert-current-schema-id", "current-schema-id": base["current-schema-id"]}),
        json!({"type": "assert-last-assigned-field-id", "last-assigned-field-id": base["last-column-id"]}),
        json!({"type": "assert-default-spec-id", "default-spec-id": base["default-spec-id"]}),
        main,
    ];
    own.into_iter()
        .chain(others.map(|(name, _)| at(name)))
        .collect()
}

/// The items in a `list` of `file` whose `id` none has in that of `other`.
fn lacking<'a>(
    file: &'a Json,
    other: &'a Json,
    list: &str,
    id: &'a str,
) -> impl Iterator<Item = &'a Json> {
    let items = |file: &'a Json| file[list].as_array().into_iter().flatten();
    let known: std::collections::HashSet<_> = items(other).map(|item| item[id].as_i64()).collect();
    items(file).filter(move |item| !known.contains(&item[id].as_i64()))
}
