//! Writes log lines to standard error on a thread of its own, so that a reader that stalls holds up no request.

use std::io::Write;
use std::sync::Once;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// Past this, lines are dropped and counted.
const MOST_WAITING_BYTES: usize = 4 << 20;
/// How long the program's end waits for the last lines.
const FLUSH_LIMIT: Duration = Duration::from_secs(2);

static BACKLOG: Mutex<Backlog> = Mutex::new(Backlog::EMPTY);
static HAS_CHANGED: Condvar = Condvar::new();

struct Backlog {
    waiting: String,
    is_writing: bool,
    lost: usize,
}

impl Backlog {
    const EMPTY: Backlog = Backlog {
        waiting: String::new(),
        is_writing: false,
        lost: 0,
    };

    fn push(&mut self, line: &str, tell_loss: impl FnOnce(usize) -> String) {
        if self.waiting.len() > MOST_WAITING_BYTES {
            self.lost += 1;
            return;
        }
        if self.lost > 0 {
            self.waiting += &tell_loss(std::mem::take(&mut self.lost));
        }
        self.waiting += line;
    }
}

/// `tell_loss` makes the line that says how many were dropped before this one.
pub(crate) fn write(line: String, tell_loss: impl FnOnce(usize) -> String) {
    static STARTED: Once = Once::new();
    // A server goes on serving when its log cannot be written.
    STARTED.call_once(|| {
        _ = std::thread::Builder::new()
            .name("pintle-log".into())
            .spawn(drain)
    });
    BACKLOG.lock().push(&line, tell_loss);
    HAS_CHANGED.notify_all();
}

fn drain() {
    let mut backlog = BACKLOG.lock();
    loop {
        HAS_CHANGED.wait_while(&mut backlog, |backlog| backlog.waiting.is_empty());
        let lines = std::mem::take(&mut backlog.waiting);
        backlog.is_writing = true;
        parking_lot::MutexGuard::unlocked(&mut backlog, || {
            _ = std::io::stderr().write_all(lines.as_bytes())
        });
        backlog.is_writing = false;
        HAS_CHANGED.notify_all();
    }
}

/// Waits a little for the lines so far to be written.
pub(crate) fn flush() {
    let is_busy = |backlog: &mut Backlog| backlog.is_writing || !backlog.waiting.is_empty();
    HAS_CHANGED.wait_while_for(&mut BACKLOG.lock(), is_busy, FLUSH_LIMIT);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_find_no_room_are_counted() {
        let (mut backlog, tell) = (Backlog::EMPTY, |lost| format!("{lost} lost\n"));
        for line in [&"x".repeat(MOST_WAITING_BYTES + 1), "a\n", "b\n"] {
            backlog.push(line, tell);
        }
        backlog.waiting.clear();
        backlog.push("c\n", tell);
        assert_eq!(backlog.waiting, "2 lost\nc\n");
    }
}
