//! How much memory this process may use.

use std::fs;
use std::path::Path;

/// The least of the machine's memory, the limits of the process's control groups, and its own
/// limits. `None` where the system does not say, as any but Linux.
pub(super) fn memory_limit() -> Option<u64> {
    least_limit(|path| fs::read_to_string(path).ok())
}

fn least_limit(read: impl Fn(&Path) -> Option<String>) -> Option<u64> {
    let number = |path: &Path, label: &str| -> Option<u64> {
        let text = read(path)?;
        let rest = text.lines().find_map(|line| line.strip_prefix(label))?;
        rest.split_whitespace().next()?.parse().ok()
    };
    let mut limits = vec![
        number(Path::new("/proc/meminfo"), "MemTotal:").map(|kib| kib << 10),
        number(Path::new("/proc/self/limits"), "Max data size"),
        number(Path::new("/proc/self/limits"), "Max address space"),
    ];
    for line in read(Path::new("/proc/self/cgroup"))
        .unwrap_or_default()
        .lines()
    {
        let (root, files, group): (_, &[_], _) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", &["memory.max", "memory.high"], group),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", &["memory.limit_in_bytes"], group),
            _ => continue,
        };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let folder = Path::new(root).join(group);
            limits.extend(files.iter().map(|file| number(&folder.join(file), "")));
        }
    }
    limits.into_iter().flatten().min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parent_group_limits_too() {
        let files = [
            ("/proc/meminfo", "MemTotal:  8000 kB\nMemFree: 1 kB"),
            (
                "/proc/self/limits",
                "Max data size  unlimited  unlimited  bytes",
            ),
            ("/proc/self/cgroup", "0::/pods/one"),
            ("/sys/fs/cgroup/pods/one/memory.max", "max\n"),
            ("/sys/fs/cgroup/pods/memory.max", "5000000\n"),
        ];
        for (count, expected) in [(0, None), (4, Some(8_192_000)), (5, Some(5_000_000))] {
            let read = |path: &Path| {
                let file = files[..count].iter().find(|file| Path::new(file.0) == path);
                file.map(|file| file.1.to_owned())
            };
            assert_eq!(least_limit(read), expected);
        }
    }
}
