//! The flags of admission, and the AdmissionConfiguration file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pintle_flags::flags;
use pintle_net::{ConfigError, check_fields, read_config};
use pintle_value::Value;

flags! {
    /// Which plugins run, and their settings.
    pub struct AdmissionOptions in "Admission" {
        /// Plugins to run in addition to the default ones. Their order here does not matter.
        enable_admission_plugins: Vec<String> = "",
        /// Default plugins not to run.
        disable_admission_plugins: Vec<String> = "",
        /// The only plugins to run, in place of the two flags above.
        admission_control: Vec<String> = "",
        /// An AdmissionConfiguration file with settings for plugins.
        admission_control_config_file: Option<PathBuf> = "",
        /// How long a pod stays on a node that is not ready, unless it says otherwise.
        default_not_ready_toleration_seconds: i64 = "300",
        /// How long a pod stays on a node that cannot be reached, unless it says otherwise.
        default_unreachable_toleration_seconds: i64 = "300",
    }
}

/// Each plugin's settings by its name, with the file that they are from.
pub(crate) type Settings = BTreeMap<String, (PathBuf, Value)>;

pub(crate) fn read_settings(path: &Path) -> Result<Settings, ConfigError> {
    let config = read_config(path)?;
    let mistake = |problem| ConfigError::in_file(path, problem);
    if config.kind() != "AdmissionConfiguration" {
        return Err(mistake(
            "expected kind AdmissionConfiguration of apiserver.config.k8s.io/v1".into(),
        ));
    }
    check_fields(&config, "", &["apiVersion", "kind", "plugins[{}]"]).map_err(mistake)?;
    let mut settings = Settings::new();
    for (position, plugin) in config["plugins"].items().iter().enumerate() {
        check_fields(
            plugin,
            &format!("plugins[{position}]"),
            &["name", "path", "configuration{}"],
        )
        .map_err(mistake)?;
        let found = match (&plugin["configuration"], plugin["path"].text()) {
            (Value::Null, "") => continue,
            (Value::Null, other) => {
                let other = path.parent().unwrap_or(Path::new("")).join(other);
                (other.clone(), read_config(&other)?)
            }
            (inline, _) => (path.into(), inline.clone()),
        };
        settings
            .entry(plugin["name"].text().into())
            .or_insert(found);
    }
    Ok(settings)
}
