//! The program as its users meet it.
#![cfg(unix)]

mod etcd;
mod serving;
mod support;
