//! Turns log events into lines of text or JSON.

use std::fmt::{self, Write as _};

use pintle_server::verbosity;
use pintle_value::time::Time;
use pintle_value::{Value, json, value};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

use crate::arguments::ProgramOptions;
use crate::{Outcome, log_writer};

/// Logs only warnings and errors, beside another program's output.
pub(crate) fn install_quiet() -> Outcome {
    Ok(tracing::subscriber::set_global_default(Logger {
        is_json: false,
        is_quiet: true,
    })?)
}

pub(crate) fn install(options: &ProgramOptions) -> Outcome {
    let is_json = match options.logging_format.as_str() {
        "text" => false,
        "json" => true,
        other => {
            return Err(format!("--logging-format must be text or json, not {other:?}").into());
        }
    };
    verbosity::set(options.v);
    Ok(tracing::subscriber::set_global_default(Logger {
        is_json,
        is_quiet: false,
    })?)
}

struct Logger {
    is_json: bool,
    is_quiet: bool,
}

impl Subscriber for Logger {
    /// Libraries are left out: their traces show headers, and so credentials.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event()
            && *metadata.level() <= verbosity::level()
            && (!self.is_quiet || *metadata.level() <= Level::WARN)
            && metadata.target().starts_with("pintle")
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(verbosity::level().into())
    }

    fn event(&self, event: &Event<'_>) {
        let mut entry = Entry::default();
        event.record(&mut entry);
        let (time, is_json) = (Time::now(), self.is_json);
        let line = |entry: &Entry, level: Level| match is_json {
            true => entry.as_json(time, level) + "\n",
            false => entry.as_text(time, level) + "\n",
        };
        log_writer::write(line(&entry, *event.metadata().level()), |lost| {
            let message =
                "log lines were dropped, because standard error did not take them in time".into();
            line(
                &Entry {
                    message,
                    fields: vec![("lines", lost.into())],
                },
                Level::WARN,
            )
        });
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[derive(Default)]
struct Entry {
    message: String,
    fields: Vec<(&'static str, Value)>,
}

impl Entry {
    /// Control characters are escaped, so that nobody's text can forge a line or drive a terminal.
    fn as_text(&self, time: Time, level: Level) -> String {
        let mut line = format!("{} {level:<5} ", time.to_rfc3339_micro());
        for character in self.message.chars() {
            if character.is_control() {
                line.extend(character.escape_debug())
            } else {
                line.push(character)
            }
        }
        for (name, value) in &self.fields {
            let is_word = |text: &str| {
                !text.is_empty()
                    && text
                        .chars()
                        .all(|character| character.is_ascii_graphic() && character != '"')
            };
            let _ = match value.as_str() {
                Some(word) if is_word(word) => write!(line, " {name}={word}"),
                Some(text) => write!(line, " {name}={text:?}"),
                None => write!(line, " {name}={value}"),
            };
        }
        line
    }

    /// With `ts` in milliseconds and `msg`, as Kubernetes' components have.
    fn as_json(&self, time: Time, level: Level) -> String {
        let milliseconds = time.unix() as f64 * 1e3 + f64::from(time.nanos() / 1000) / 1e3;
        let mut object = value!({
            "ts": milliseconds,
            "level": level.as_str().to_lowercase(),
            "msg": &self.message,
        });
        object.fields_mut().extend(self.fields.iter().cloned());
        json::to_string(&object)
    }
}

impl Visit for Entry {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, text: &str) {
        if field.name() == "message" {
            self.message = text.into()
        } else {
            self.fields.push((field.name(), text.into()))
        }
    }

    fn record_i64(&mut self, field: &Field, number: i64) {
        self.fields.push((field.name(), number.into()));
    }

    fn record_u64(&mut self, field: &Field, number: u64) {
        self.record_i64(field, number.try_into().unwrap_or(i64::MAX));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_text_stays_on_its_line() {
        let entry = Entry {
            message: "a\nb\u{1b}".into(),
            fields: vec![
                ("user", "x\" y=\n".into()),
                ("path", "/p".into()),
                ("ms", 5.into()),
            ],
        };
        let time = Time::from_unix(1, 0);
        assert_eq!(
            entry.as_text(time, Level::WARN),
            r#"1970-01-01T00:00:01.000000Z WARN  a\nb\u{1b} user="x\" y=\n" path=/p ms=5"#
        );
        assert_eq!(
            entry.as_json(time, Level::WARN),
            r#"{"level":"warn","ms":5,"msg":"a\nb\u001b","path":"/p","ts":1000,"user":"x\" y=\n"}"#
        );
    }
}
