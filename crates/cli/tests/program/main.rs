//! The program as its users meet it.
#![cfg(unix)]

mod backups;
mod data_directory;
mod etcd;
mod serving;
mod support;
