//! Each fault is planted on real hosts, and the message must name it.

mod before_any_change;
mod etcd;
mod joining;
mod while_waiting;
