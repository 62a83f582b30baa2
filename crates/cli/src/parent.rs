//! Ends the program with the process that started it, as a test's server must even if the test is killed.

/// The process is watched, not the thread that started this one, which in Go can end at any time.
#[cfg(target_os = "linux")]
pub(crate) fn exit_with_it() {
    use rustix::event::{PollFd, PollFlags, poll};
    use rustix::process::{PidfdFlags, getppid, pidfd_open};

    let Some(parent) = getppid().and_then(|id| pidfd_open(id, PidfdFlags::empty()).ok()) else {
        return;
    };
    std::thread::spawn(move || {
        if rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&parent, PollFlags::IN)], None))
            .is_ok()
        {
            std::process::exit(0);
        }
    });
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn exit_with_it() {}
