//! The plugins, in the order in which they run.

pub(crate) const EXTERNAL: [&str; 3] = [
    "MutatingAdmissionWebhook",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionWebhook",
];
