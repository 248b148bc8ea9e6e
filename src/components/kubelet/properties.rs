use proptest::collection::vec;
use proptest::prelude::*;

use super::flags_file::{parse, render, replace};
use crate::config::Arg;

fn args() -> impl Strategy<Value = Vec<Arg>> {
    let arg = ("[a-z][a-z-]{0,5}", r#"[a=é "'\\$`#;%-]{0,8}"#);
    vec(arg.prop_map(|(name, value)| Arg::new(name, value)), 0..4)
}

proptest! {
    #![proptest_config(crate::config::seeded::cases(256))]

    #[test]
    fn flags_reach_the_kubelet_as_given(args in args()) {
        prop_assert_eq!(parse(&render(&args).unwrap()).unwrap(), args);
    }

    #[test]
    fn replacing_flags_keeps_the_other_lines(old in args(), new in args()) {
        let file = |args: &[Arg]| format!("# mine\n{}OTHER=1\n", render(args).unwrap());
        prop_assert_eq!(replace(&file(&old), &new).unwrap(), file(&new));
    }
}
