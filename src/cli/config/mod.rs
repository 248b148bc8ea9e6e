//! `config`.

pub mod images;
pub mod migrate;
pub mod print;
pub mod schema;
pub mod validate;
pub mod view;

use clap::{Arg, Command};

use super::flag::group;
use super::flags::KUBECONFIG;

pub fn command() -> Command {
    let members = [
        print::command(),
        validate::command(),
        migrate::command(),
        view::command(),
        schema::command(),
        images::command(),
    ];
    group(
        "config",
        "Print, check and migrate configuration files, and list or pull images",
        members,
    )
    .arg(Arg::from(KUBECONFIG.without_effect()).global(true))
}
