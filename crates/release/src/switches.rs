//! The form of `--feature-gates` and `--runtime-config`.

use pintle_flags::FlagValue;

/// The pairs of a `name=true,other=false` flag. A name alone is true.
pub(crate) fn switches(settings: &[String]) -> Result<Vec<(&str, bool)>, String> {
    let filled = settings.iter().filter(|setting| !setting.trim().is_empty());
    filled
        .map(|setting| {
            let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
            let is_on = match value.trim() {
                "" => true,
                value => <bool as FlagValue>::parse(value)
                    .map_err(|_| format!("{name} must be true or false, not {value:?}"))?,
            };
            Ok((name.trim(), is_on))
        })
        .collect()
}
