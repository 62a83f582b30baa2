//! Literal syntax for values.

/// Builds a [`Value`](crate::Value) from JSON-like syntax. Keys are string literals or
/// parenthesised expressions; a leaf is any expression that converts into a value.
#[macro_export]
macro_rules! value {
    (null) => { $crate::Value::Null };
    ([$($items:tt)*]) => { $crate::Value::from($crate::value!(@array [] $($items)*)) };
    ({$($fields:tt)*}) => {
        $crate::Value::Object($crate::Map::from_entries($crate::value!(@object [] $($fields)*)))
    };

    (@array [$($done:expr,)*]) => { ::std::vec![$($done),*] as ::std::vec::Vec<$crate::Value> };
    (@array [$($done:expr,)*] $item:tt $(, $($rest:tt)*)?) => {
        $crate::value!(@array [$($done,)* $crate::value!($item),] $($($rest)*)?)
    };
    (@array [$($done:expr,)*] $item:expr $(, $($rest:tt)*)?) => {
        $crate::value!(@array [$($done,)* $crate::Value::from($item),] $($($rest)*)?)
    };

    (@object [$($done:expr,)*]) => { ::std::vec![$($done),*] };
    (@object [$($done:expr,)*] $key:tt : $field:tt $(, $($rest:tt)*)?) => {
        $crate::value!(@object [$($done,)* ($key.into(), $crate::value!($field)),] $($($rest)*)?)
    };
    (@object [$($done:expr,)*] $key:tt : $field:expr $(, $($rest:tt)*)?) => {
        $crate::value!(@object [$($done,)* ($key.into(), $crate::Value::from($field)),] $($($rest)*)?)
    };

    ($leaf:expr) => { $crate::Value::from($leaf) };
}
