//! kubestrap beside kubeadm, in turns on fresh lab hosts. `tests/benchmark/run` starts it.

mod bundle;
#[allow(dead_code, unused_imports, reason = "the scenarios use the rest")]
#[path = "../scenarios/harness/mod.rs"]
mod harness;
mod large;
mod procedures;
mod round;
mod table;
mod timeline;
mod whole_cluster;

use round::{Round, Tool};

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if arguments == ["apply"] {
        return println!("{}", whole_cluster::table());
    }
    if arguments == ["bundle"] {
        return println!("{}", bundle::table());
    }
    if arguments == ["procedures"] {
        return println!("{}", procedures::table());
    }
    let [picture, count] = &arguments[..] else { panic!("start this with tests/benchmark/run") };
    let (mut theirs, mut ours) = (Vec::new(), Vec::new());
    for number in 0..count.parse().expect("a number of rounds") {
        let mut turns = [(Tool::Kubestrap, &mut ours), (Tool::Kubeadm, &mut theirs)];
        turns.rotate_left(number % 2);
        for (tool, rounds) in turns {
            let round = Round::play(tool);
            eprintln!("round {}, {}: {:.2?}", number + 1, tool.name(), round.figures);
            rounds.push(round);
        }
        std::fs::write(picture, timeline::draw(&theirs, &ours)).expect("the picture is written");
    }
    if !ours.is_empty() {
        println!("{}", table::of(&theirs, &ours));
    }
    println!("{}", large::table());
}
