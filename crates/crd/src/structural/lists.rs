//! Lists of type `set` and `map`: what identifies their items.

use std::collections::HashMap;

use pintle_cel::ItemIdentity;
use pintle_value::{FieldErrors, Map, Str, Value, json};

use super::{Items, Node, Place};

/// The items of the old version of a keyed list.
pub(super) struct Keyed<'a> {
    keys: &'a [Str],
    items: HashMap<Vec<u8>, &'a Value>,
}

impl<'a> Keyed<'a> {
    /// The old item that has this one's key.
    pub fn counterpart(&self, item: &Value) -> Option<&'a Value> {
        if self.items.is_empty() {
            None
        } else {
            self.items.get(&fingerprint(item, self.keys)).copied()
        }
    }
}

fn fingerprint(item: &Value, keys: &[Str]) -> Vec<u8> {
    let mut text = Vec::new();
    for key in keys {
        json::write(&item[key.as_str()], &mut text);
        text.push(b',');
    }
    text
}

impl Items {
    /// Only the items of a keyed list can be paired with their earlier selves.
    pub(super) fn by_key<'a>(&'a self, old: Option<&'a Value>) -> Keyed<'a> {
        match (&self.identity, old) {
            (ItemIdentity::Keys(keys), Some(old)) => Keyed {
                keys,
                items: old
                    .items()
                    .iter()
                    .rev()
                    .map(|item| (fingerprint(item, keys), item))
                    .collect(),
            },
            _ => Keyed {
                keys: &[],
                items: HashMap::new(),
            },
        }
    }

    /// Reports each repeated item once, at its second appearance.
    fn find_repeats(&self, list: &[Value], at: Place<'_>, errors: &mut FieldErrors) {
        let mut appearances = HashMap::new();
        for (index, item) in list.iter().enumerate() {
            let identity = match &self.identity {
                ItemIdentity::Keys(keys) if item.as_object().is_some() => fingerprint(item, keys),
                ItemIdentity::Value => json::to_vec(item),
                _ => return,
            };
            if *appearances
                .entry(identity)
                .and_modify(|count| *count += 1)
                .or_insert(1)
                == 2
            {
                errors.duplicate(
                    at.index(index),
                    match &self.identity {
                        ItemIdentity::Keys(keys) => Value::Object(
                            keys.iter()
                                .filter_map(|key| Some((key.clone(), item.get(key)?.clone())))
                                .collect::<Map>(),
                        ),
                        _ => item.clone(),
                    },
                );
            }
        }
    }
}

impl Node {
    pub fn find_repeated_items(&self, value: &Value, at: Place<'_>, errors: &mut FieldErrors) {
        match (value, &self.items) {
            _ if !self.holds.unique_lists => {}
            (Value::Object(fields), _) => {
                for (name, field) in fields.iter() {
                    if let Some(property) = self.property(name) {
                        property.find_repeated_items(field, at.field(name), errors);
                    } else if let Some(values) = self.values() {
                        values.find_repeated_items(field, at.key(name), errors);
                    }
                }
            }
            (Value::Array(list), Some(items)) => {
                if list.len() > 1 {
                    items.find_repeats(list, at, errors);
                }
                for (index, item) in list.iter().enumerate() {
                    items
                        .node
                        .find_repeated_items(item, at.index(index), errors);
                }
            }
            _ => {}
        }
    }
}
