//! The program as its users meet it.
#![cfg(unix)]

mod access;
mod backups;
mod data_directory;
mod etcd;
mod manual;
mod peers;
mod questions;
mod referee;
mod run;
mod serving;
mod support;
mod upgrades;
