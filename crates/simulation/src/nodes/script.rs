//! What a pod's containers are to do, as its annotation says.

use std::time::Duration;

use pintle_value::Value;
use pintle_value::time::parse_duration;

pub(super) const ANNOTATION: &str = "pintle/simulate";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Script {
    /// They run, and are ready, until the pod is deleted.
    Run,
    /// They run, and are not ready.
    Unready,
    /// They are never created.
    Pending,
    ImagePullError,
    /// They exit, and the pod's restart policy says what follows.
    Exit {
        code: i32,
        after: Duration,
    },
}

impl Script {
    pub fn of(pod: &Value) -> Result<Script, String> {
        let exit = |code| Script::Exit {
            code,
            after: Duration::ZERO,
        };
        let runs_false =
            |container: &Value| matches!(container["command"][0].text(), "false" | "/bin/false");
        let text = pod.annotation(ANNOTATION).unwrap_or("").trim();
        Ok(match text {
            "" if pod["spec"]["containers"].items().iter().any(runs_false) => exit(1),
            "" if pod["spec"]["restartPolicy"] != "Always" => exit(0),
            "" | "run" => Script::Run,
            "unready" => Script::Unready,
            "pending" => Script::Pending,
            "image-pull-error" => Script::ImagePullError,
            "crash-loop" => exit(1),
            _ => Script::exit(text).ok_or_else(|| {
                format!("{ANNOTATION} must be run, unready, pending, image-pull-error, crash-loop or exit=CODE[,after=DURATION], not {text:?}")
            })?,
        })
    }

    fn exit(text: &str) -> Option<Script> {
        let (code, after) = text.split_once(',').unwrap_or((text, "after=0s"));
        let nanos = parse_duration(after.trim().strip_prefix("after=")?).ok()?;
        Some(Script::Exit {
            code: code
                .trim()
                .strip_prefix("exit=")?
                .parse::<u8>()
                .ok()?
                .into(),
            after: Duration::from_nanos(nanos.try_into().ok()?),
        })
    }
}

#[cfg(test)]
mod tests {
    use pintle_value::value;

    use super::*;

    #[test]
    fn exits() {
        let of =
            |text: &str| Script::of(&value!({"metadata": {"annotations": {(ANNOTATION): text}}}));
        let after = Duration::from_millis(1500);
        assert_eq!(
            of("exit=3, after=1.5s"),
            Ok(Script::Exit { code: 3, after })
        );
        for bad in [
            "exit",
            "exit=256",
            "exit=-1",
            "exit=1,after=-1s",
            "exit=1,1s",
            "Pending",
        ] {
            assert!(of(bad).unwrap_err().contains(bad));
        }
    }
}
