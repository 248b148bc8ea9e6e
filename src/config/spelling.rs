//! Suggestions for misspelt names.

/// The candidate that `word` most likely stands for, if any is close enough.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // No name is this long, and comparing costs the product of the lengths.
    if word.len() > 128 {
        return None;
    }
    let word = letters(word);
    let allowed = (word.len() / 3).max(1);
    candidates
        .into_iter()
        .map(|candidate| (strsim::osa_distance(&word, &letters(candidate)), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// Case and separators are the commonest slips, so they cost nothing.
pub(super) fn letters(word: &str) -> String {
    word.replace(['-', '_'], "").to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::nearest;

    #[test]
    fn close_words_are_suggested_and_far_ones_are_not() {
        let names = ["podSubnet", "serviceSubnet", "dnsDomain"];
        assert_eq!(nearest("pod_subnet", names), Some("podSubnet"));
        assert_eq!(nearest("servcieSubnets", names), Some("serviceSubnet"));
        assert_eq!(nearest("mtu", names), None);
    }
}
