//! Who runs, who waits and who is turned away.

mod requests;
mod seats;
