mod config;
mod release;

fn main() {}
