//! Choosing where and how to cut, from an undisturbed run.

use std::env;
use std::time::Duration;

use fastrand::Rng;

use super::interruption::{Interruption, Means, Moment};
use crate::harness::Host;

/// A power cut costs a boot, and on a control plane the start of every component.
const MEANS: [Means; 7] = [
    Means::PowerCut,
    Means::Kill,
    Means::Terminate,
    Means::CtrlC,
    Means::Kill,
    Means::Terminate,
    Means::CtrlC,
];

/// How much of one command to sweep.
#[derive(Clone, Copy)]
pub struct Plan {
    pub chains: usize,
    pub cuts_per_chain: usize,
}

/// Cuts of successive runs. Finishing and checking take most of the time, so they follow only the last.
pub struct Chain {
    pub cuts: Vec<Interruption>,
    pub then_other_command: bool,
}

/// What an undisturbed run looks like.
pub enum Baseline {
    Phases(Vec<(String, Duration)>),
    /// How many lines of detailed progress, for a command too quick to be hit by the clock.
    Lines(usize),
}

impl Baseline {
    #[track_caller]
    pub fn of(host: &Host, command: &str) -> Self {
        let result = host.json(command);
        let phases = result["phases"].as_array().expect("phases").iter().map(|phase| {
            let length = Duration::from_secs_f64(phase["seconds"].as_f64().expect("seconds"));
            (phase["name"].as_str().expect("a name").to_owned(), length)
        });
        Self::Phases(phases.collect())
    }

    #[track_caller]
    pub fn by_lines(host: &Host, command: &str) -> Self {
        Self::Lines(host.run(&format!("{command} -o json -v 1")).succeeds().stderr.lines().count())
    }

    /// Each moment with its place in the run. Boundaries of phases take up to three quarters.
    fn moments(&self, count: usize, dice: &mut Rng) -> Vec<(usize, Moment)> {
        let mut moments = Vec::new();
        match self {
            // After its last line, nothing holds the command.
            Self::Lines(lines) => {
                let indices = (0..count).map(|number| number * lines.saturating_sub(1) / count);
                moments.extend(indices.map(|index| (index, Moment::AtLine(index))));
            }
            Self::Phases(phases) => {
                for (index, (name, _)) in phases[..phases.len() - 1].iter().enumerate() {
                    moments.push((2 * index + 1, Moment::AfterPhase(name.clone())));
                }
                dice.shuffle(&mut moments);
                moments.truncate(count * 3 / 4);
                moments.resize_with(count, || random_moment(phases, dice));
            }
        }
        dice.shuffle(&mut moments);
        moments
    }
}

fn random_moment(phases: &[(String, Duration)], dice: &mut Rng) -> (usize, Moment) {
    let total: Duration = phases.iter().map(|(_, length)| *length).sum();
    let (mut index, mut delay) = (0, total.mul_f64(dice.f64() * 0.8));
    while index + 1 < phases.len() && delay > phases[index].1 {
        delay -= phases[index].1;
        index += 1;
    }
    (2 * index, Moment::InPhase(phases[index].0.clone(), delay))
}

impl Plan {
    pub const fn new(chains: usize, cuts_per_chain: usize) -> Self {
        Self { chains, cuts_per_chain }
    }

    pub const fn cuts(self) -> usize {
        self.chains * self.cuts_per_chain
    }

    /// Of three chains, the first ends in a hangup, which the command outlives, the second in
    /// another command, and the third in a plain run. `LAB_SEED` chooses other moments.
    pub fn chains(self, baseline: &Baseline) -> Vec<Chain> {
        let seed = env::var("LAB_SEED").map_or(1, |seed| seed.parse().expect("LAB_SEED"));
        let mut dice = Rng::with_seed(seed + self.cuts() as u64);
        let mut moments = baseline.moments(self.cuts(), &mut dice);
        let hangups = self.chains.div_ceil(3);
        let mut means: Vec<_> = MEANS.into_iter().cycle().take(self.cuts() - hangups).collect();
        dice.shuffle(&mut means);
        let chain = |(number, moments): (usize, &mut [(usize, Moment)])| {
            moments.sort_by_key(|(place, _)| *place);
            let cuts = moments.iter().enumerate().map(|(index, (_, moment))| {
                let hangs_up = number % 3 == 0 && index + 1 == self.cuts_per_chain;
                let means =
                    if hangs_up { Means::HangUp } else { means.pop().expect("enough means") };
                Interruption { moment: moment.clone(), means }
            });
            Chain { cuts: cuts.collect(), then_other_command: number % 3 == 1 }
        };
        moments.chunks_mut(self.cuts_per_chain).enumerate().map(chain).collect()
    }
}

#[test]
fn a_plan_gives_all_its_cuts_and_uses_every_means() {
    let phases = ["first", "second"].map(|name| (name.to_owned(), Duration::from_secs(1)));
    for baseline in [Baseline::Phases(phases.into()), Baseline::Lines(4)] {
        let chains = Plan::new(2, 3).chains(&baseline);
        let used: Vec<_> = chains.iter().flat_map(|it| &it.cuts).map(|cut| cut.means).collect();
        assert_eq!(used.len(), 6);
        assert!(MEANS.iter().chain(&[Means::HangUp]).all(|means| used.contains(means)), "{used:?}");
        assert!(chains[1].then_other_command);
    }
}
