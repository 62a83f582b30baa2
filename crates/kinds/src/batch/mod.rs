//! The `batch` group.

mod cron_jobs;
mod job_spec;
mod job_status;
mod jobs;
#[cfg(test)]
mod tests;

pub(crate) fn rows() -> Vec<crate::row::Row> {
    vec![cron_jobs::row(), jobs::row()]
}
