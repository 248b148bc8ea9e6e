//! The one table of what each command does about a node's unfinished operation.

use crate::node::record::{ChangeKind, Transaction};

/// The commands that take the node's lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Init,
    /// One of init's phases that change this node's files or services.
    InitNodePhase,
    /// One of those that only check, wait, or work in the cluster.
    InitClusterPhase,
    Join,
    Reset,
    Change(ChangeKind),
    /// `certs renew` without `--restart`.
    RenewFiles,
    Snapshot,
    RemoveNode,
    Prepare,
    Abandon,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unfinished {
    /// An init or join is usable once the node can be seen to work, however its phases were run.
    Init {
        is_usable: bool,
    },
    Join {
        is_usable: bool,
    },
    Reset,
    /// Its steps have left the node half changed.
    Open(ChangeKind),
    /// Only its work in the cluster is left, or its Lease.
    Committed(ChangeKind),
    /// The record is damaged or does not fit, so anything may be unfinished.
    Unknown,
}

impl Unfinished {
    pub fn of(transaction: &Transaction) -> Self {
        let kind = transaction.kind;
        if transaction.is_committed() { Self::Committed(kind) } else { Self::Open(kind) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// It is this command's own. A transaction's stored steps are finished first.
    Resume,
    /// Finish or undo it, and then run.
    RecoverFirst,
    /// It ends when this command takes effect.
    Supersede,
    /// The two do not get in each other's way.
    Proceed,
    Refuse,
}

pub fn admit(command: Command, unfinished: Unfinished) -> Admission {
    use Admission::{Proceed, RecoverFirst, Refuse, Resume, Supersede};
    use ChangeKind::{Reconfigure, Renew, Restart, Restore, SetAddress, Stage, Upgrade};
    use Command::{
        Abandon, Change, InitClusterPhase, InitNodePhase, RemoveNode, RenewFiles, Snapshot,
    };
    use Unfinished::{Committed, Open};

    match (command, unfinished) {
        (Command::Reset, Unfinished::Reset) => Resume,
        (Abandon | Command::Reset, _) => Supersede,
        (Snapshot, _) | (RenewFiles | RemoveNode, Unfinished::Unknown) => Proceed,
        (_, Unfinished::Unknown) => Refuse,
        (Change(Restore), _) => Supersede,
        (InitClusterPhase, _) => Proceed,
        // What is missing from the host may be why these have not finished.
        (
            Command::Prepare,
            Unfinished::Init { .. } | Unfinished::Join { .. } | Unfinished::Reset | Committed(_),
        ) => Proceed,

        (_, Unfinished::Reset | Open(Restore)) => Refuse,
        // It may be what lets a rollback go on.
        (RemoveNode, _) => Proceed,

        // These need no configuration to go on, so any command may finish them.
        (
            _,
            Open(Renew | Restart | Stage | SetAddress)
            | Committed(Renew | Restart | Restore | Stage | SetAddress),
        ) => RecoverFirst,
        (Change(kind), Open(other) | Committed(other)) if kind == other => Resume,
        (_, Open(_)) => Refuse,

        (Change(Renew | Restart | SetAddress) | RenewFiles, _) => Proceed,
        // The node has settings that are not stored yet, and these would take them away.
        (_, Committed(Reconfigure)) | (Change(Stage), Committed(Upgrade)) => Refuse,
        (Change(_), Committed(Upgrade)) => Supersede,
        (_, Committed(Upgrade)) => Proceed,

        (Command::Init | InitNodePhase, Unfinished::Init { .. })
        | (Command::Join, Unfinished::Join { .. }) => Resume,
        (InitNodePhase, Unfinished::Join { .. }) => Proceed,
        (_, Unfinished::Init { is_usable } | Unfinished::Join { is_usable }) => {
            if is_usable {
                Supersede
            } else {
                Refuse
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ChangeKind::{Reconfigure, Renew, Restart, Restore, SetAddress, Stage, Upgrade};

    const KINDS: [ChangeKind; 7] =
        [Upgrade, Reconfigure, Renew, Restart, Restore, Stage, SetAddress];

    /// `r` resumes, `f` recovers first, `s` supersedes, `.` proceeds, and `X` refuses. The columns:
    /// init and join, each not usable and usable; reset; open, then committed, each kind; unknown.
    const TABLE: [(Command, &str); 17] = [
        (Command::Init, "rr Xs X XXffXff .Xfffff X"),
        (Command::InitNodePhase, "rr .. X XXffXff .Xfffff X"),
        (Command::InitClusterPhase, ".. .. . ....... ....... X"),
        (Command::Join, "Xs rr X XXffXff .Xfffff X"),
        (Command::Reset, "ss ss r sssssss sssssss s"),
        (Command::Change(Upgrade), "Xs Xs X rXffXff rXfffff X"),
        (Command::Change(Reconfigure), "Xs Xs X XrffXff srfffff X"),
        (Command::Change(Renew), ".. .. X XXffXff ..fffff X"),
        (Command::Change(Restart), ".. .. X XXffXff ..fffff X"),
        (Command::Change(Restore), "ss ss s sssssss sssssss X"),
        (Command::Change(Stage), "Xs Xs X XXffXff XXfffff X"),
        (Command::Change(SetAddress), ".. .. X XXffXff ..fffff X"),
        (Command::RenewFiles, ".. .. X XXffXff ..fffff ."),
        (Command::Snapshot, ".. .. . ....... ....... ."),
        (Command::RemoveNode, ".. .. X ....X.. ....... ."),
        (Command::Prepare, ".. .. . XXffXff ....... X"),
        (Command::Abandon, "ss ss s sssssss sssssss s"),
    ];

    #[test]
    fn every_command_has_an_answer_to_every_unfinished_operation() {
        let mut columns = Vec::new();
        columns.extend([false, true].map(|is_usable| Unfinished::Init { is_usable }));
        columns.extend([false, true].map(|is_usable| Unfinished::Join { is_usable }));
        columns.push(Unfinished::Reset);
        columns.extend(KINDS.map(Unfinished::Open));
        columns.extend(KINDS.map(Unfinished::Committed));
        columns.push(Unfinished::Unknown);
        for (command, expected) in TABLE {
            let letter = |unfinished: &Unfinished| match admit(command, *unfinished) {
                Admission::Resume => 'r',
                Admission::RecoverFirst => 'f',
                Admission::Supersede => 's',
                Admission::Proceed => '.',
                Admission::Refuse => 'X',
            };
            let row: String = columns.iter().map(letter).collect();
            assert_eq!(row, expected.replace(' ', ""), "{command:?}");
        }
    }
}
